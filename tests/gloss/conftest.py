import pytest

from signavox.gloss.rules import RuleEngine


@pytest.fixture(scope="module")
def rule_engine(translator):
    return RuleEngine(translator.lexicon)
