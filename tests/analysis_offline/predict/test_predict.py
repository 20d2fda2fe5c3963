import numpy as np
import pandas as pd
import pytest
from scipy.optimize import approx_fprime

from rigloop.analysis_offline.predict import predict_parameters
from rigloop.analysis_offline.predict.inputs import choose_inputs
from rigloop.analysis_offline.predict.network import Network
from rigloop.cli.main import main
from rigloop.core.errors import BadInput
from tests.analysis_offline.predict.studies import virtual_study

TRAININGS = 10


def found(results):
    """Leaves out the history, which really does tell of a mouse's own quirks."""
    effects = results.tables["effects"].query("found and not input.str.startswith('previous')")
    return set(zip(effects["input"], effects["parameter"], strict=True))


def test_the_normal_equations_are_those_of_the_numerical_jacobian():
    rng = np.random.default_rng(0)
    network = Network(rng.normal(size=(6, 4)), rng.normal(size=(5, 3)))
    x, y = rng.normal(size=(20, 5)), rng.normal(size=(20, 3))
    jacobian = approx_fprime(np.zeros(39), lambda step: network.moved(step)(x).ravel())
    curvature, gradient = network.normal_equations(x, y)
    np.testing.assert_allclose(curvature, jacobian.T @ jacobian, atol=1e-4)
    np.testing.assert_allclose(gradient, jacobian.T @ (y - network(x)).ravel(), atol=1e-4)


def test_a_planted_effect_is_found_at_its_size_and_no_other_is():
    study = virtual_study(0, lambda row: 2 if row["stress"] == "yes" else 1)
    results = predict_parameters(study, trainings=TRAININGS)
    assert found(results) == {("stress", "beta")}
    calm, stressed = results.tables["sensitivity"].query("input == 'stress'")["beta"]
    assert stressed / calm == pytest.approx(2, rel=0.2)


@pytest.mark.parametrize("seed", range(3))
def test_nothing_is_found_where_nothing_was_planted(seed):
    results = predict_parameters(virtual_study(seed), trainings=TRAININGS)
    assert found(results) == set()
    alpha = results.tables["errors"].iloc[0]
    # α is each mouse's own quirk: a network can learn it by heart, but not predict it.
    assert alpha["network"] > 0.9 > alpha["network_on_its_training_mice"] - 0.08


def test_the_network_beats_the_linear_model_on_an_interaction():
    study = virtual_study(1, lambda row: 3 ** ((row["stress"] == "yes") ^ ("DBA" in row["strain"])))
    results = predict_parameters(study, trainings=30)
    beta = results.tables["errors"].iloc[1]
    assert beta["network"] < 0.6 * beta["linear"] < 0.6 * beta["mean"]
    assert found(results) == {("stress", "beta"), ("strain=DBA/2", "beta")}


def test_inputs_are_coded_as_in_the_paper():
    table = pd.DataFrame(
        {
            "subject": ["a", "a", "a", "b", "b"],
            "day": [1, 2, 3, 1, 2],
            "Strain": ["C57BL/6", "C57BL/6", "c57bl/6", "DBA/2", "DBA/2"],
            "Stressed": ["", "", "", "Yes", "yes"],
            "Drug": ["", "Clonidine", "saline", "none", "yohimbine"],
            "trials": [10, 20, 0, 30, 0],
            "iti_pokes": [5, 6, 0, 7, 0],
            "uneaten_pellets": [2, 0, 0, 1, 0],
        }
    )
    inputs = choose_inputs(table, [], notes := [])
    assert inputs.fillna(-9).to_dict("list") == {
        "Strain=DBA/2": [0, 0, 0, 1, 1],
        "stress": [0, 0, 0, 1, 1],
        "noradrenaline": [0, -1, 0, 0, 1],
        "previous_pellets": [-9, 8, 20, -9, 29],
        "previous_misses": [-9, 7, 6, -9, 8],
    }
    assert "anxiety, novelty_response, weight_percent" in notes[0]


def test_too_few_mice_or_an_unknown_input_is_named():
    study = virtual_study(0, mice=9)
    with pytest.raises(BadInput, match=r"needs 10 .* there are 9"):
        predict_parameters(study)
    with pytest.raises(BadInput, match="anxiety '3 s' of m0 on day 1 is not a number"):
        predict_parameters(study.assign(anxiety="3 s"))
    with pytest.raises(BadInput, match="Did you mean 'anxiety'"):
        predict_parameters(study, extra_inputs=["anxeity"])


def test_the_command_repeats_with_its_seed(tmp_path, capsys):
    virtual_study(0, lambda row: 3 ** (row["stress"] == "yes"), 16).to_csv(tmp_path / "fits.csv")
    words = ["predict", str(tmp_path), "--trainings", "5", "--out", str(tmp_path / "out")]
    assert main(words) == 0
    assert "stress on beta" in capsys.readouterr().out
    again = predict_parameters(pd.read_csv(tmp_path / "fits.csv"), trainings=5).tables["errors"]
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out" / "errors.csv"), again)
    assert (tmp_path / "out" / "predict.html").read_text(encoding="utf-8").count("<img") == 4
