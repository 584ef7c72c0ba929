"""A discrete autoencoder for digits, whose 20 code bits have a Boltzmann machine as their prior."""

import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits as surprise

import bm_quantum as bmq
from bm_quantum.torch import BoltzmannPrior

torch.manual_seed(0)
images = torch.tensor(load_digits().data > 7, dtype=torch.float32)
encoder = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 20))
decoder = nn.Sequential(nn.Linear(20, 128), nn.ReLU(), nn.Linear(128, 64))
prior = BoltzmannPrior(bmq.BoltzmannMachine.fully_connected(20), sampler="gibbs", seed=0)
optimiser = torch.optim.Adam(nn.ModuleList([encoder, decoder, prior]).parameters(), 0.003)

for _ in range(2000):
    batch = images[torch.randint(len(images), (128,))]
    chances = torch.sigmoid(logits := encoder(batch))
    code = chances + (torch.bernoulli(chances) - chances).detach()  # bits going forward, chances going back
    reconstruction = surprise(decoder(code), batch, reduction="sum") / len(batch)
    entropy = surprise(logits, chances, reduction="sum") / len(batch)
    optimiser.zero_grad()
    (reconstruction + prior.loss(chances) - entropy).backward()
    optimiser.step()

with torch.no_grad():
    codes = (encoder(images) > 0).float()
    print(f"{((decoder(codes) > 0) == images).float().mean():.0%} of pixels right after 20 bits")
    drawn = torch.bernoulli(chances := torch.sigmoid(logits := encoder(images)))
    reconstruction = surprise(decoder(drawn), images, reduction="sum") / len(images)
    entropy = surprise(logits, chances, reduction="sum") / len(images)
    print(f"ELBO: {prior.log_prob(drawn).mean() + entropy - reconstruction:.2f} nats for each training image")
    bmq.plots.images(torch.sigmoid(decoder(prior.sample(64))).numpy()).figure.savefig("dreams.png")
