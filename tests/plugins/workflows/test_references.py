import random
import shlex

import jmespath
import pytest

from tests.plugins.workflows.tools import echo
from toolcrib import Arg
from toolcrib_workflows import Step, Workflow

DATA = {
    "a": {"n": 1, "a": [1, "x"], "b": {"n": 3}, "steps": {"b": "own"}},
    "b": [{"n": 2, "a": 1}, {"n": 0}],
}
INPUTS = [Arg("x", "", default="東京")]


def probing(text):
    """The probe is written first, so it sees a step only if its reference to it was found."""
    sources = [Step(name, "echo", {"value": value}) for name, value in DATA.items()]
    return [Step("probe", "give", {"value": text}), *sources]


@pytest.fixture
def read(box_of):
    def read(text, **inputs):
        give = echo.replace(name="give", read_only=False)
        box = box_of(*probing(text), inputs=INPUTS, result="${{ steps.probe }}", tools=[give])
        return box.call("flow", inputs)

    return read


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("${{ steps.a.n }}", 1),
        ("${{steps.b[?n > `0`].a}}", [1]),
        ("${{ steps.a.absent || `null` }}", None),
        ("${{ not_null(steps.a.absent, steps.b[9].n, steps.a.n) }}", 1),
        ("${{ steps.b[*].a }}", [1]),
        ("${{ steps.b[?a].n }}", [2]),
        ("${{ steps.b[?absent || `false`] }}", []),
        ("${{ '{{' }} steps.a }} ${{ '${' }}inputs.x}", "{{ steps.a }} ${inputs.x}"),
        ("${{ inputs.x }}: ${{ steps.a.a }}", '東京: [1, "x"]'),
        ({"deep": ["${{ steps.a.b }}", 2]}, {"deep": [{"n": 3}, 2]}),
        ("${{ {k: {n: steps.a.n}}}}", {"k": {"n": 1}}),
        ("${{ steps | b[0].n }}", 2),
        ('${{ steps."b"[1] }}', {"n": 0}),
        ("${{ '}}' }} and ${{ '${{' }}", "}} and ${{"),
        (r"${{ 'it\'s }}' }}", "it's }}"),
        ("${HOME} {{ x }} }}", "${HOME} {{ x }} }}"),
        ("${{ from_json('[1]')[0] }}", 1),
        ("${{ steps.a.[@.steps.b] }}", ["own"]),
        ("${{ steps.a.steps.b }}", "own"),
    ],
)
def test_a_reference_gives_its_value(read, text, value):
    result = read(text)

    assert (result.error, result.data) == (None, value)


def test_data_is_never_read_as_a_reference_and_can_be_quoted_for_a_shell(read):
    text = "${{ steps.a }}'; $(date) \""

    assert read("<${{ inputs.x }}>", x=text).data == f"<{text}>"
    assert shlex.split(read("echo ${{ shell_quote(inputs.x) }}", x=text).data) == ["echo", text]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("${{ steps.a", "is not closed"),
        ("${{ 'open }}", "is not closed"),
        ("${{ }}", "it is empty"),
        ("${{ steps.a.n > 1 }}", "in backticks, as `1`"),
        ("{{ steps.a }}", "'{{ steps.a }}' is not a reference"),
        ("${{ inputs.x }} $ {{shell_quote(inputs.x)}}", "is not a reference"),
        ("${steps.a.n}", "is not a reference"),
        ("${{ steps.c }}", "unknown step 'c'"),
        ("${{ inputs.y }}", "unknown input 'y'"),
        ("${{ a.n }}", "Start from inputs.NAME or steps.NAME"),
        ('${{ inputs.x == "fast" }}', "write text as 'text'"),
        ("${{ !steps.a.n }}", "in brackets"),
        ("${{ steps.* }}", "must name each step"),
        ("${{ [@][0].steps.a }}", "must name each step"),
        ("${{ __import__('os') }}", "does not exist"),
        ("${{ length(steps.a, steps.b) }}", "it takes 1"),
        ("${{ [&n] }}", "has & where a value belongs"),
        ("${{ steps.b[?n > inputs.x] }}", "sees only the current item"),
        ("${{ steps.a | merge(@, steps.b[0]) }}", "sees only the current item"),
        ("${{ steps.b[::0] }}", "step is 0"),  # Found by fuzzing: it failed only when it ran.
        pytest.param("${{" + "(" * 1500 + "}}", "nested too deeply", id="deep"),
        pytest.param("${{" + "a" * 2001 + "}}", "at most 2,000", id="long"),
        pytest.param("${{'" * 200_000, "is not closed", id="unclosed many times"),
        ({"${{ inputs.x }}": 1}, "A key cannot hold a reference"),
    ],
)
def test_a_wrong_reference_is_refused_before_anything_runs(text, message):
    with pytest.raises(ValueError, match="step 'probe'") as caught:
        Workflow("flow", probing(text), inputs=INPUTS)

    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rm ${{ steps.a.absent || `null` }}/x", "is null, so it has no text"),
        ("${{ steps.a.step }}", "'step', which is not there. The keys: n, a, b, steps. Did you"),
        ("${{ steps.b[0].m }}", "The keys: n, a."),
        ("${{ steps.b[*].m }}", "the key 'm'"),
        ("${{ steps.b[?m == `1`] }}", "the key 'm'"),
        ("${{ length(steps.a.m) }}", "the key 'm'"),
        ("${{ steps.a.l || steps.a.m }}", "the key 'm'"),
        ("${{ steps.b[2].n }}", "item [2] of a list of 2"),
        ("${{ steps.b.n }}", "is a list, and not an object"),
        ("${{ steps.a[*].n }}", "takes an object for a list"),
        ("${{ steps.a.n[0] }}", "is a number, and not a list"),
        ("${{ length(steps.a.n) }}", "length() takes string or array or object, and got number"),
        ("${{ from_json(inputs.x) }}", "failed: Expecting value"),
        ("${{ steps.a.n < inputs.x }}", "failed"),
    ],
)
def test_a_reference_that_fails_on_its_data_names_the_step(read, text, message):
    error = read(text).error

    assert error.message.startswith("Workflow 'flow', step 'probe': ")
    assert message in error.message


def test_a_mistyped_key_fails_a_condition_and_a_result(box_of):
    first = Step("a", "echo", {"value": {"success": True}})

    in_when = box_of(first, Step("b", "echo", when="steps.a.sucess")).call("flow")
    in_result = box_of(first, result="${{ steps.a.total }}").call("flow")

    assert "step 'b': 'steps.a.sucess' reads the key" in in_when.error.message
    assert "result: 'steps.a.total' reads the key" in in_result.error.message


def test_a_skipped_step_and_an_optional_input_may_be_absent(box_of):
    skipped = Step("a", "echo", when="inputs.x")
    box = box_of(skipped, inputs=[Arg("x")], result="${{ [steps.a.files[0].path, inputs.x.y] }}")

    assert box["flow"]() == [None, None]


WORDS = (
    "steps inputs steps.a steps.b inputs.x .a .n .* [*] [] [0] [::0] [1:] [? k: || && == "
    "`1` `NaN` 't' length( sort_by( map( from_json( shell_quote( ${{ }}"
)
PIECES = [*WORDS.split(), *".[]{}:,()|!&@*<`'\"\\- \né\0\ud800"]
LEAVES = "steps steps.a steps.b steps.a steps.b inputs.x @ `1` a b n 't'"
SHAPES = (
    "%.a;%.b;%[0];%[*].n;%[];%.*;%[1:];% | %;% || %;[%, %];{a: %, b: %};%.[%];%.{a: %};(%);!%;"
    "%[?%];% == %;not_null(%, %);%.to_string(%)"
)


def expression(chance, depth):
    if depth == 0:
        return chance.choice(LEAVES.split())
    first, *others = chance.choice(SHAPES.split(";")).split("%")
    return first + "".join(expression(chance, chance.randrange(depth)) + text for text in others)


def test_fuzzed_text_is_read_or_refused_with_its_step():
    chance, refusals = random.Random(8), []
    for _ in range(5000):
        text = "${{" + "".join(chance.choices(PIECES, k=chance.randint(1, 6))) + "}}"
        try:
            Workflow("flow", probing(text), inputs=INPUTS).graph()
        except ValueError as error:
            refusals.append(str(error))

    assert all(text.startswith("Workflow 'flow', step 'probe': ") for text in refusals)
    assert 1000 < len(refusals) < 4990


@pytest.mark.slow
def test_fuzzed_references_wait_for_every_step_that_they_read(read):
    chance, compared = random.Random(8), 0
    for text in sorted({expression(chance, 4) for _ in range(1600)}):
        try:
            result = read("${{ " + text + " }}")
        except ValueError:
            continue
        if "If it may be absent" in result.text:
            text = f"not_null({text}, `null`)"
            result = read("${{ " + text + " }}")
        assert result.data == jmespath.search(text, {"steps": DATA, "inputs": {"x": "東京"}}), text
        compared += 1

    assert compared > 300
