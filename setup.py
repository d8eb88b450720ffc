"""Packages mmda, with the top-level configs folder inside it. Metadata is in pyproject.toml."""

from setuptools import find_namespace_packages, find_packages, setup

configs = find_namespace_packages('configs', exclude=['*__pycache__'])
setup(
    packages=[
        *find_packages(include=['mmda', 'mmda.*']),
        'mmda.configs',
        *(f'mmda.configs.{name}' for name in configs),
    ],
    package_dir={'mmda': 'mmda', 'mmda.configs': 'configs'},
    package_data={'mmda': ['py.typed'], 'mmda.analysis': ['*.j2']},
)
