"""Names the packages; everything else is in pyproject.toml."""

from setuptools import find_packages, setup

# toyssd/configs is a link to configs/, which a clone on Windows holds as a plain file.
setup(packages=[*find_packages(include=["toyssd*"]), "toyssd.configs"], package_dir={"toyssd.configs": "configs"})
