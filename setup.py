"""Lower bounds are the versions that the tests run with; upper bounds stop before the next release that may break."""

import re
from pathlib import Path

from setuptools import find_packages, setup

ROOT = Path(__file__).parent
TENSORFLOW = ">=2.22.1,<2.23"
ENCODER = ["keras-hub>=0.34.1,<0.35", "huggingface_hub>=2.10,<3", "safetensors>=0.8,<0.9"]
AIOHTTP = "aiohttp>=3.14.5,<4"

setup(
    name="mmn_tf",
    version=re.findall(r'__version__ = "(.+)"', (ROOT / "mmn_tf" / "__init__.py").read_text("utf-8"))[0],
    description="The MMN and MPCM reading-comprehension models in TensorFlow 2 and Keras",
    long_description=(ROOT / "README.md").read_text("utf-8"),
    long_description_content_type="text/markdown",
    license="MIT",
    packages=find_packages(include=["mmn_tf", "mmn_tf.*"]),
    package_data={"mmn_tf": ["py.typed", "pretrained/*/*", "explanation/templates/*.html"]},
    python_requires=">=3.14,<3.15",  # TensorFlow has no build for 3.15 yet.
    install_requires=[
        f"tensorflow{TENSORFLOW}",
        "keras>=3.16,<3.17",
        "tensorboard>=2.22,<2.23",
        "tensorflow-datasets>=4.9.10,<4.10",
        "importlib_resources>=7.1,<8",  # tensorflow-datasets needs it and does not say so.
        "spacy>=3.8.21,<3.9",
        "numpy>=2.5.5,<2.6",  # TensorFlow 2.22 fails to import beside 2.6.
        "absl-py>=2.5,<3",
        "bm25s>=0.3.19,<0.4",
        "filelock>=4.7,<5",
        "jinja2>=3.1,<4",
        "matplotlib>=3.11,<4",
        "openpyxl>=3.1.5,<4",
        "pooch>=1.9,<2",
        "pyarrow>=27,<28",
        "pypdfium2>=5.16.1,<6",
        "PyStemmer>=3.2.1,<4",
        "srsly>=2.5.6,<3",
        "tqdm>=4.70,<5",
    ],
    extras_require={
        # Later cuDNN releases have no kernels for cards before compute capability 7.5, such as the P100 and V100.
        "gpu": [f"tensorflow[and-cuda]{TENSORFLOW}", "nvidia-cudnn-cu12>=9.10.2.21,<9.11"],
        "bench": ["torch>=2.16,<2.17", "transformers>=5.27,<6"],
        "encoder": ENCODER,
        "serve": [AIOHTTP],
        "dev": [
            AIOHTTP,
            *ENCODER,
            "import-linter>=2.18,<3",
            "mypy>=2.5,<3",
            "psutil>=7.2.2,<8",
            "pytest>=9.2,<10",
            "pytest-xdist>=3.9,<4",
            "ruff>=0.17.8,<0.18",
        ],
    },
    entry_points={"console_scripts": ["mmn = mmn_tf.cli.main:main"]},
)
