"""Tell a file's format from its first bytes, since its name is often wrong."""

import io
import re
import zipfile

# Each format is named as a message would name it.
NPY = "a NumPy array"
NPZ = "a NumPy archive"
OURS = "one of bm_quantum's own files"
BQM = "a dimod BQM file"
PARQUET = "a Parquet table"
WORKBOOK = "an Excel workbook"
MATLAB = "a MATLAB file"
ARFF = "an ARFF table"
JSON = "JSON"
TEXT = "text"
_R_DATA = "R data"
_PICKLE = "a Python pickle"
_SPSS = "SPSS data"
_ZIP = "a zip archive"

_BYTES_TO_INSPECT = 4096
_SIGNATURES = {
    NPY: rb"\x93NUMPY",
    BQM: rb"DIMODBQM",
    PARQUET: rb"PAR1[\x00-\x08\x15]",
    MATLAB: rb"MATLAB \d\.\d MAT-file|(?s:.{124})(\x00\x01IM|\x01\x00MI)",
    ARFF: rb"(?i)(\xef\xbb\xbf)?(\s|%[^\r\n]*+)*+@(relation|attribute)\s",
    JSON: rb'(\xef\xbb\xbf)?\s*+(\{\s*+["\'}/]|\[\s*+[\[{\]]|\[\s*\n)',
    _R_DATA: rb"RD[ABX][23]\n|[BX]\n[\x00\x02\x03]\x00\x00",
    _PICKLE: rb"\x80[\x02-\x05]|\([dl]p\d+\n|c[\w.]+\n\w+\np\d+\n",
    _SPSS: rb"\$FL[23]",
    "Stata data": rb"<stata_dta>",
    "SAS data": rb"HEADER RECORD\*{7}",
    "an HDF5 file": rb"\x89HDF",
    "an Arrow or Feather table": rb"(ARROW1|FEA1)\x00",
    "an SQLite database": rb"SQLite format 3\x00",
    "an old Office file such as .xls, or one with a password": rb"\xd0\xcf\x11\xe0",
    "a PDF or PostScript document": rb"%PDF-|%!PS",
    "an RTF document": rb"\{\\rtf",
    "an image": rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\x00|MM\x00\*",
    "HTML or XML": rb"(?i)(\xef\xbb\xbf)?\s*+<(\?xml|!doctype|html|svg|table)[\s>]",
    "a Matrix Market file": rb"%%MatrixMarket",
    "a UAI network": rb"(MARKOV|BAYES)\s+\d+\s*\n",
    "Octave's own text": rb"# Created by Octave",
    "packed by another program than gzip": rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a",
}
# These also have forms in plain text, which begin with nothing that a table could not.
_TOLD_BY_SUFFIX = {".rds": _R_DATA, ".pkl": _PICKLE, ".pickle": _PICKLE, ".por": _SPSS, ".json": JSON}
_ZIP_START = b"PK\x03\x04"
_PROMISED_STARTS = {
    ".npy": b"\x93NUMPY",
    ".npz": _ZIP_START,
    ".xlsx": _ZIP_START,
    ".bqm": b"DIMODBQM",
    ".parquet": b"PAR1\x15",
    ".mat": b"MATLAB 5.0 MAT-file",
}
# UTF-16 and UTF-32: a byte-order mark, or letters with zeros between them.
_WIDE_TEXT = re.compile(rb"\xff\xfe|(\x00\x00)?\xfe\xff|\x00{0,3}([\t\n\r -~]\x00{1,3}){4}")
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x19]")
_MOST_CONTROL_BYTES = 0.02  # as a share; random bytes have 0.08


def identify(content: bytes, suffix: str) -> str:
    """One of this module's constants, or else the name of a format that we do not read.

    Raises:
        EOFError, zipfile.BadZipFile: If the file is the stump of one that we would read.
    """
    promised = _PROMISED_STARTS.get(suffix, b"")
    if len(content) < len(promised) and promised.startswith(content):
        raise EOFError("it is cut short")
    if content.startswith((_ZIP_START, b"PK\x05\x06")):
        return _identify_zip(content, suffix)
    for name, signature in _SIGNATURES.items():
        if re.match(signature, content):
            return name
    start = content[:_BYTES_TO_INSPECT]
    if _WIDE_TEXT.match(start) or not _is_binary(start):
        return _TOLD_BY_SUFFIX.get(suffix, TEXT)
    # MATLAB's version 4 has no signature. It begins with a small 32-bit number.
    if suffix == ".mat" and b"\x00\x00" in start[:4]:
        return MATLAB
    return "binary data of another kind"


def _is_binary(start: bytes) -> bool:
    """Text may have a stray control character in a cell, but not in its first bytes, nor many."""
    share = len(_CONTROL_BYTE.findall(start)) / max(len(start), 1)
    return share > _MOST_CONTROL_BYTES or bool(_CONTROL_BYTE.search(start[:8]))


def _identify_zip(content: bytes, suffix: str) -> str:
    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
    except zipfile.BadZipFile:
        if _PROMISED_STARTS.get(suffix) == _ZIP_START or re.search(rb"\.npy|xl/", content[:_BYTES_TO_INSPECT]):
            raise
        return _ZIP
    names = archive.namelist()
    if names and all(name.endswith(".npy") for name in names):
        return OURS if "header.npy" in names and _has_our_stamp(archive) else NPZ
    if "xl/workbook.xml" in names:
        return WORKBOOK
    if any(name.endswith("data.pkl") for name in names):
        return "a PyTorch file"
    if "[Content_Types].xml" in names or "mimetype" in names:
        return "an office document other than .xlsx"
    return _ZIP


def _has_our_stamp(archive: zipfile.ZipFile) -> bool:
    with archive.open("header.npy") as header:
        return b'"bm_quantum.' in header.read(_BYTES_TO_INSPECT)
