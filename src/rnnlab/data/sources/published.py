"""Published data sets of text and series."""

import contextlib
import gzip
import re
import tarfile
import zipfile
from pathlib import Path

from rnnlab.config.schema import FileConfig, TaskConfig
from rnnlab.data.examples import SPLITS, Examples, RawSplits
from rnnlab.data.readers.decoding import iterate_lines
from rnnlab.data.readers.dispatch import read_examples
from rnnlab.data.sources.downloads import Download, create_checksum_verifier, fetch_file, find_data_file

_GITHUB = "https://raw.githubusercontent.com"
_TOUTIAO_ROW_COUNT = 382_688
_SURNAME_DIGESTS = {  # the start of each file's SHA-256
    **{"Arabic": "6f424a8dbe51", "Chinese": "09ba8f1f7e38", "Czech": "e17ab0ec4761", "Dutch": "924f32b63517"},
    **{"English": "9cca037066d3", "French": "81e65b36c60e", "German": "7449cd590b97", "Greek": "3555b5186de7"},
    **{"Irish": "cf8c70132562", "Italian": "f88414c27d06", "Japanese": "e0e717e114fe", "Korean": "cd54221ccb36"},
    **{"Polish": "45bab898af2f", "Portuguese": "50a8735f41f4", "Russian": "0cfe53ac1804"},
    **{"Scottish": "78d0252711d8", "Spanish": "1bcb462ed331", "Vietnamese": "f3f9e4164ab4"},
}


def _verify_toutiao(path: Path) -> bool:
    with contextlib.suppress(zipfile.BadZipFile, KeyError), zipfile.ZipFile(path) as archive:
        return archive.read("toutiao_cat_data.txt").strip().count(b"\n") + 1 == _TOUTIAO_ROW_COUNT
    return False


TOUTIAO = Download(
    "toutiao/toutiao_cat_data.txt.zip",
    "https://github.com/aceimnorstuvwxz/toutiao-text-classfication-dataset/raw/"
    "b6b81e1bd4f28cf8445918560f4ed4b05f8c19ee/toutiao_cat_data.txt.zip",
    _verify_toutiao,
    "The files toutiao_train.txt, toutiao_val.txt and toutiao_test.txt work there too. "
    "To try rnnlab offline, use task=news-sample.",
)
IMDB = Download(
    "imdb/aclImdb_v1.tar.gz",
    "https://ai.stanford.edu/~amaas/data/sentiment/aclImdb_v1.tar.gz",
    create_checksum_verifier("md5", "7c2ac02c03563afcf9b574c7e56c153a"),
)
SHAKESPEARE = Download(
    "tinyshakespeare/input.txt",
    f"{_GITHUB}/karpathy/char-rnn/master/data/tinyshakespeare/input.txt",
    create_checksum_verifier("sha256", "86c4e6aa9db7c042ec79f339dcb96d42b0075e16b8fc2e86bf0ca57e2dc565ed"),
)
CMUDICT = Download(
    "cmudict/cmudict.dict",
    f"{_GITHUB}/cmusphinx/cmudict/0f8072f814306c5ee4fbf992ed853601b12c01f9/cmudict.dict",
    create_checksum_verifier("sha256", "81917843c7f44ce2b094ac63873c2c7a4cf802040792c455ba3ca406891c3d22"),
)
ETT = Download(
    "series/ETTh1.csv",
    f"{_GITHUB}/zhouhaoyi/ETDataset/1d16c8f4f943005d613b5bc962e9eeb06058cf07/ETT-small/ETTh1.csv",
    create_checksum_verifier("sha256", "f18de3ad269cef59bb07b5438d79bb3042d3be49bdeecf01c1cd6d29695ee066"),
)
EWT = [
    Download(
        f"ud_english_ewt/en_ewt-ud-{split}.conllu",
        f"{_GITHUB}/UniversalDependencies/UD_English-EWT/15d613d8447b3478787d4c278730a1e48a945efb/en_ewt-ud-{split}.conllu",
        create_checksum_verifier("sha256", digest),
    )
    for split, digest in (
        ("dev", "531a54ff90d6ab12201c5a50c3e78e6ddac4de69abc4bce5d275d3cd29efe2b6"),
        ("test", "e266e515a0a7547657ed3d90d9ba46487d6bd251f27ad4269d4e8a427c8555cd"),
    )
]


def load_toutiao(task: TaskConfig) -> RawSplits | dict[str, Path]:
    if train_path := find_data_file("toutiao/toutiao_train.txt"):
        return {split: train_path.with_name(f"toutiao_{split}.txt") for split in SPLITS}
    if extracted_path := find_data_file("toutiao/toutiao_cat_data.txt"):
        return {"train": extracted_path}
    examples, _ = read_examples(fetch_file(TOUTIAO), "classify", FileConfig(encoding="utf-8", multilabel=False))
    return RawSplits(examples)


def load_imdb(task: TaskConfig) -> RawSplits:
    reviews: dict[str, dict[str, tuple[str, str]]] = {"train": {}, "test": {}}
    with gzip.open(fetch_file(IMDB)) as stream, tarfile.open(fileobj=stream, mode="r:") as archive:
        for member in archive:
            match = re.search(r"(train|test)/(pos|neg)/[^/.]+\.txt$", member.name)
            if match and (file := archive.extractfile(member)):
                text = file.read().decode().replace("<br />", " ")
                reviews[match[1]][member.name] = (text, "positive" if match[2] == "pos" else "negative")
    splits = {split: _create_examples([pairs[name] for name in sorted(pairs)]) for split, pairs in reviews.items()}
    return RawSplits(splits["train"], test=splits["test"])


def load_surnames(task: TaskConfig) -> RawSplits:
    """Return each name once for each language: some files repeat a name many times."""
    pairs = set()
    for language, digest in _SURNAME_DIGESTS.items():
        url = f"{_GITHUB}/spro/practical-pytorch/c520c52e68e945d88fff563dba1c028b6ec0197b/data/names/{language}.txt"
        path = fetch_file(Download(f"names/{language}.txt", url, create_checksum_verifier("sha256", digest)))
        pairs |= {(line.strip(), language) for line in iterate_lines(path, "utf-8") if line.strip()}
    return RawSplits(_create_examples(sorted(pairs)))


def load_cmudict(task: TaskConfig) -> RawSplits:
    """Return words and their phonemes, without stress. A word may have several rows."""
    pairs = set()
    for line in iterate_lines(fetch_file(CMUDICT), "utf-8"):
        if entry := line.partition("#")[0].strip():
            word, phonemes = entry.split(maxsplit=1)
            pairs.add((re.sub(r"\(\d+\)$", "", word), re.sub(r"\d", "", phonemes)))
    return RawSplits(_create_examples(sorted(pairs)))


def get_news_sample_paths(task: TaskConfig) -> dict[str, Path]:
    return {"train": Path(__file__).with_name("news_sample.txt")}


def fetch_ewt(task: TaskConfig) -> dict[str, Path]:
    return {"train": fetch_file(EWT[0]), "test": fetch_file(EWT[1])}


def fetch_shakespeare(task: TaskConfig) -> dict[str, Path]:
    return {"train": fetch_file(SHAKESPEARE)}


def fetch_etth1(task: TaskConfig) -> dict[str, Path]:
    return {"train": fetch_file(ETT)}


def _create_examples(pairs: list[tuple[str, str]]) -> Examples:
    return Examples([text for text, _ in pairs], [target for _, target in pairs])
