"""The manual builds, is up to date, and its commands do what it says."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from tiny import FLAGS

from mmda.cli.parser import build_parser
from mmda.datasets.synthetic import write_pair

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / 'README.md', *sorted((ROOT / 'docs').rglob('*.md'))]


def blocks(page, language):
    return re.findall(f'```{language}\n(.*?)```', page.read_text(), re.S)


def commands(page):
    lines = (
        shlex.split(line, comments=True) for block in blocks(page, 'bash') for line in block.splitlines()
    )
    return [words[1:] for words in lines if words[:1] == ['mmda']]


def test_it_builds_without_a_broken_link_and_its_generated_parts_are_current():
    subprocess.run(
        [
            sys.executable,
            '-m',
            'mkdocs',
            'build',
            '-q',
            '-f',
            ROOT / 'mkdocs.yml',
            '-d',
            Path('site').absolute(),
        ],
        check=True,
    )
    for link in re.findall(r'\]\(([^)#:]+)[#)]', PAGES[0].read_text()):
        assert (ROOT / link).exists(), link
    refreshed = runpy.run_path(str(ROOT / 'tools/manual.py'))['refreshed']
    for page in PAGES:
        assert refreshed(page.read_text()) == page.read_text(), f'{page.name} is stale. Run: make manual'


@pytest.mark.parametrize('page', [page for page in PAGES if commands(page)], ids=lambda page: page.stem)
def test_every_command_has_valid_arguments(page):
    for words in commands(page):
        assert build_parser().parse_args(words).command == words[0]


def test_the_way_from_labels_to_a_deployed_model_runs_as_written(cli):
    write_pair(Path('day'), (4, 3, 2))
    Path('day/source.json').rename('day/labels.json')
    shutil.copytree('day/target', 'night')
    for name, copy in (('val', 'night_val'), ('target', 'night_few')):
        shutil.copytree(f'day/{name}', name)
        shutil.copy(f'day/{name}.json', f'{copy}.json')
    pages = [
        ROOT / 'README.md',
        *(ROOT / f'docs/{name}.md' for name in ('index', 'deploying', 'checking', 'usage')),
    ]
    for words in dict.fromkeys(tuple(words) for page in pages for words in commands(page)):
        if words[0] == 'compare':  # a run per method and seed; test_comparing.py has its own
            continue
        if words[0] == 'adapt':
            shutil.rmtree(words[words.index('--out') + 1], ignore_errors=True)
            words += ('--iters', '2', *FLAGS)
        status, _, said = cli(*words)
        assert status == 0, (words, said)
    for program in blocks(ROOT / 'docs/deploying.md', 'python'):
        exec(program, names := {})
        assert names['boxes'].shape == (len(names['scores']), 4)
