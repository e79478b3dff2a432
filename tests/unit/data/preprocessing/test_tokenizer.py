import json
import random
import re
import shutil
import subprocess
import sys

import pytest

from rnnlab.data.preprocessing.tokenizer import Tokenizer
from rnnlab.data.preprocessing.word_patterns import is_pretokenized

TOKENIZERS = [
    Tokenizer("word", line_breaks=line_breaks, word_splitting=splitting)
    for splitting, line_breaks in [("punctuation", False), ("placeholders", True), ("whitespace", True)]
]
SPLIT_IN_JAVASCRIPT = """
const {pattern, texts} = JSON.parse(require("fs").readFileSync(0, "utf8"));
const split = flags => texts.map(text => text.match(new RegExp(pattern, flags)) ?? []);
console.log(JSON.stringify([split("g"), split("gu")]));
"""


def generate_texts():
    """Return normalized texts that mix every whitespace character with letters of all planes."""
    rng = random.Random(0)
    characters = [chr(code) for code in range(0x3001) if chr(code).isspace()]
    characters += "abcXYZ019_'’<>.,-é你ก\ufeff\ufe0f😀𝐀𠀀\U0001efff\U0001f000\U0003ffff\U00040000\U000e0067" * 3
    characters += [chr(rng.choice([rng.randrange(0xD800), rng.randrange(0xE000, sys.maxunicode)])) for _ in range(150)]
    texts = ["".join(rng.choices([*characters, "<unk>"], k=30)) for _ in range(300)]
    return [TOKENIZERS[0].normalize(text) for text in texts]


def test_words_stay_whole_in_any_script():
    tokens = Tokenizer("word").split("Don't, cafe\u0301! नमस्ते 你好x")
    assert tokens == ["Don't", ",", "café", "!", "नमस्ते", "你", "好", "x"]


def test_a_placeholder_stays_whole():
    assert TOKENIZERS[1].split("a <unk>, 1<2") == ["a", "<unk>", ",", "1", "<", "2"]


def test_only_tokenized_text_is_detected_as_such():
    assert is_pretokenized(["the <unk> of u.s. sales rose N % but mr. <unk> did n't say <unk> <unk> <unk>"])
    assert is_pretokenized(["It was a 3 @-@ day trip , he said ."])
    assert not is_pretokenized(["It was a three-day trip, he said . Really? Yes."])
    assert not is_pretokenized(["no punctuation at all"])


@pytest.mark.parametrize("tokenizer", TOKENIZERS)
def test_word_pattern_splits_as_the_tokenizer_in_python(tokenizer):
    texts = generate_texts()
    assert [re.findall(tokenizer.word_pattern, text) for text in texts] == list(map(tokenizer.split, texts))


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
@pytest.mark.parametrize("tokenizer", TOKENIZERS)
def test_word_pattern_splits_as_the_tokenizer_in_javascript(tokenizer):
    texts = generate_texts()
    request = json.dumps({"pattern": tokenizer.word_pattern, "texts": texts})
    command = ["node", "-e", SPLIT_IN_JAVASCRIPT]
    output = subprocess.run(command, input=request, capture_output=True, encoding="utf-8", check=True).stdout
    assert json.loads(output) == [list(map(tokenizer.split, texts))] * 2
