"""The words that mark an answer, in the eleven languages of MGSM. Each entry is a pattern."""

from typing import NamedTuple


class Words(NamedTuple):
    answer: str
    is_: str  # between that word and the answer, where no colon is
    question: str
    yes: str
    no: str


LANGUAGES = {
    "en": Words("answer", " (?:is|(?:would|should|must) be)", "question|problem", "yes", "no"),
    "es": Words("respuesta(?: final| correcta)?", " es", "pregunta|problema", "sí|si", "no"),
    "fr": Words("réponse(?: finale| correcte)?", " est", "question|problème", "oui", "non"),
    "de": Words("antwort", " ist| lautet", "frage|aufgabe", "ja", "nein"),
    "ru": Words("ответ", " равен| будет", "вопрос|задача", "да", "нет"),
    "zh": Words("答案|答(?=:)", "是|为", "问题|题目", "肯定的|是的|是", "否定的|不是|否|不"),
    "ja": Words("答え|回答|解答", "は", "問題|質問", "はい", "いいえ"),
    "th": Words("คำตอบ", " ?คือ", "คำถาม|โจทย์", "ใช่", "ไม่ใช่|ไม่"),
    "sw": Words("jibu(?: sahihi)?", " ni", "swali", "ndiyo|ndio", "hapana"),
    "bn": Words("উত্তর(?:টি)?", " হলো| হল| হবে", "প্রশ্ন", "হ্যাঁ", "না"),
    "te": Words("సమాధానం|జవాబు", " ఏమిటంటే", "ప్రశ్న", "అవును", "కాదు|లేదు"),
}
ANSWER, IS, QUESTION, YES, NO = (
    f"(?:{'|'.join(column)})" for column in zip(*LANGUAGES.values(), strict=True)
)
UNSPACED = "\u0e00-\u0e7f\u3040-\u9fff"  # Thai, Japanese and Chinese put no space between words
WORD_START, WORD_END = rf"(?<![^\W{UNSPACED}])", rf"(?:(?!\w)|(?<=[{UNSPACED}]))"
