"""Customary column names, in lower case."""

import re

INPUT_NAMES = frozenset(
    {
        *("text", "texts", "review", "sentence", "content", "body", "message", "comment", "tweet", "title"),
        *("headline", "input", "source", "src", "word", "question", "tokens", "文本", "内容", "标题", "评论", "句子"),
    }
)
TARGET_NAMES = frozenset(
    {
        *("label", "labels", "class", "category", "target", "sentiment", "topic", "intent", "tag", "tags", "y"),
        *("output", "tgt", "ner_tags", "标签", "类别", "分类"),
    }
)
NUMERIC_TARGET_NAMES = TARGET_NAMES | {"score", "rating", "value", "price", "stars"}
TOKEN_NAMES = frozenset({"word", "words", "token", "tokens", "form", "input_ids"})
ID_NAME = re.compile(r"(.*[_ ])?(id|idx|index|no\.?|#|uuid|unnamed: 0|序号|编号)", re.IGNORECASE)
SENTENCE_ID_NAME = re.compile(r"sent(ence)?[ _]?(#|id|idx|index|no\.?|num(ber)?)?", re.IGNORECASE)
TIME_NAME = re.compile(r"t|time|timestamp|date|datetime|ds|step|time_?step|cycles?|frame|时间|日期", re.IGNORECASE)
SPAN_NAMES = frozenset({"spans", "entities", "annotations"})
SEQUENCE_ID_NAME = re.compile(
    r"(sequence|seq|series|sample|recording|unit|engine|trial)([ _]?(nr|num|number))?", re.IGNORECASE
)
