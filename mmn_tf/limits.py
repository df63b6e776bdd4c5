"""The maximum sizes of inputs and answers. The inputs of RACE and SQuAD are far below all of them."""

MAX_PASSAGE_TOKENS = 20_000
MAX_QUESTION_TOKENS = 256
MAX_OPTION_TOKENS = 256
MAX_OPTION_COUNT = 26  # A to Z
MAX_TOP_K = 100
SHORT_ANSWER_TOKENS = 16  # The bound of the "short" decoder.
DEFAULT_ANSWER_TOKENS = 30  # The bound of the "bounded" decoder, unless the training answers are longer.
MAX_WORD_CHARACTERS = 10_000  # A word here is a run of characters without whitespace.
MAX_SPLIT_WORD_CHARACTERS = 1_000  # A longer word, such as a URL, is one token: splitting takes quadratic time.
MAX_TEXT_CHARACTERS = 500_000

# Memory grows with these products, so an example may not be at all of the limits above at once.
MAX_PASSAGE_TOKENS_TIMES_OPTIONS = 200_000
MAX_TRAINING_PASSAGE_TOKENS_TIMES_OPTIONS = 80_000
MAX_TRAINING_PASSAGE_TIMES_QUESTION_TOKENS = 1_280_000  # For span models.

MAX_DOCUMENT_BYTES = 200_000_000  # For one search: the sizes of its files, with PDFs counted by their extracted text.
MAX_DOCUMENT_FILES = 200_000

MAX_REQUEST_INSTANCES = 1_024  # In one request to `mmn serve`.
DEFAULT_BODY_BYTES = 4 * 2**20
DEFAULT_QUEUE_LENGTH = 256  # Requests that are being received, waiting or being predicted.
