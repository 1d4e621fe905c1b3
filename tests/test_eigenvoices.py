from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import quad
from scipy.linalg import subspace_angles
from scipy.optimize import minimize
from scipy.stats import multivariate_normal, norm
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from models import KINDS, draw, log_densities, random_mixture, responsibilities
from voxfactor import EigenvoiceClassifier, Eigenvoices, FactorMixture, GaussianMixture, SettingsError
from voxfactor.eigenvoice import building
from voxfactor.eigenvoice.building import Population, mles_step, pca
from voxfactor.eigenvoice.diagnostics import discriminability, mean_distance
from voxfactor.eigenvoice.discriminative import Episode, episode_loss
from voxfactor.eigenvoice.estimation import estimate_weights, map_offsets, mled
from voxfactor.eigenvoice.reductions import population_of
from voxfactor.eigenvoice.scatter import Plda, discriminants
from voxfactor.eigenvoice.space import Aligner, Eigenspace
from voxfactor.eigenvoice.weights import Weights, batch_loss
from voxfactor.mce.gpd import Push, Tokens
from voxfactor.mce.loss import Loss
from voxfactor.mixture.frames import TrainingFrames
from voxfactor.mixture.model import Diagonal, Mixture

SOME_KINDS = ["diag", "full", "shared-noise"]


def random_space(kind="diag", n_voices=3, spread=1.5, seed=0):
    voices = 0.3 * np.random.default_rng(seed).normal(size=(4, 5, n_voices))
    return Eigenspace(random_mixture(kind, 4, 5, spread=spread), voices)


def people(space, count, n_frames, seed=0):
    weights = np.random.default_rng(seed).normal(size=(count, space.n_voices))
    return weights, [draw(space.mixture(each), n_frames, 1000 * seed + index) for index, each in enumerate(weights)]


def slopes(function, point):
    nudges = 1e-6 * np.eye(point.size).reshape(-1, *point.shape)
    return np.reshape([function(point + h) - function(point - h) for h in nudges], point.shape) / 2e-6


@pytest.mark.parametrize("kind", SOME_KINDS)
@pytest.mark.parametrize("prior_strength", [0, 1])
def test_mled_climbs_to_the_optimum(kind, prior_strength):
    space = random_space(kind)
    (frames,) = people(random_space(kind, seed=1), 1, 40)[1]

    def objective(weights):
        return log_densities(space.mixture(weights), frames).sum() - prior_strength * weights @ weights / 2

    path = [np.zeros(3), *(mled(space, frames, prior_strength, count) for count in range(1, 12))]
    assert np.diff([objective(weights) for weights in path]).min() > -1e-9
    assert_allclose(path[-1], minimize(lambda weights: -objective(weights), np.zeros(3)).x, atol=1e-3)


def test_one_frame_can_be_placed_in_a_large_space():
    space = random_space(n_voices=15)
    assert np.isfinite(mled(space, draw(space.background, 1))).all()


def test_map_offsets_follow_the_relevance_formula():
    space = random_space("full")
    frames = draw(space.background, 700) + 1
    shares = responsibilities(space.background, frames)
    expected = (shares.T @ frames + 16 * space.background.means) / (shares.sum(0)[:, None] + 16)
    assert_allclose(space.background.means + map_offsets(space.aligner.statistics(frames))[0], expected)


@pytest.mark.parametrize("kind", SOME_KINDS)
def test_mles_never_lowers_the_likelihood(kind):
    space, utterances = random_space(kind, 2, seed=1), people(random_space(kind), 12, 60)[1]
    weights, totals = np.zeros((12, 2)), []
    for _ in range(12):
        rows = [
            Aligner(space.mixture(w), space.background.means).row(x) for w, x in zip(weights, utterances, strict=True)
        ]
        population = Population(space.background, np.array(rows))
        space = mles_step(space, population)
        (weights,) = population.each_block(lambda statistics, space=space: estimate_weights(space, statistics, 0))
        totals.append(sum(log_densities(space.mixture(w), x).sum() for w, x in zip(weights, utterances, strict=True)))
    assert np.diff(totals).min() > -1e-6
    assert totals[-1] > totals[0] + 5


@pytest.mark.parametrize("reduction", ["pca", "lda", "mles", "total", "mce"])
@pytest.mark.parametrize(
    "model", [GaussianMixture(4, covariance_type="diag"), FactorMixture(4, share="noise")], ids=repr
)
def test_a_low_rank_population_is_recovered(reduction, model):
    truth = random_space(spread=8)
    weights, utterances = people(truth, 60, 1500)
    fitted = Eigenvoices(model, 3, reduction=reduction).fit(utterances, range(60))
    order = [np.linalg.norm(fitted.space_.background.means - mean, axis=1).argmin() for mean in truth.background.means]
    angles = subspace_angles(fitted.space_.voices[order].reshape(20, 3), truth.voices.reshape(20, 3))
    assert np.degrees(angles).max() < (10 if reduction in ("pca", "mles", "total") else 30)
    found = fitted.transform(utterances)
    assert np.linalg.lstsq(np.c_[found, np.ones(60)], weights)[1].max() / 60 < 0.02
    assert_allclose(found.std(0), 1, atol=0.3)


def test_subspace_iteration_matches_exact_pca(monkeypatch):
    truth = Eigenspace(random_mixture("diag", 10, 8, spread=8), 0.3 * np.random.default_rng(0).normal(size=(10, 8, 3)))
    population = population_of(truth.background, people(truth, 150, 200)[1])
    exact = pca(population, 3)
    monkeypatch.setattr(building, "_EXACT_UP_TO", 0)
    assert_allclose(abs(pca(population, 3).voices), abs(exact.voices), atol=1e-4)


def test_more_eigenvoices_than_the_speakers_allow_are_refused():
    with pytest.raises(SettingsError, match="1 to 4 eigenvoices"):
        Eigenvoices(GaussianMixture(2), 5).fit(people(random_space(), 5, 50)[1], range(5))


@pytest.mark.parametrize("kind", SOME_KINDS)
def test_weight_gradients_match_finite_differences(kind):
    space, loss = random_space(kind), Loss(2, 1.5, 2.0)
    weights, utterances = people(space, 4, 12)
    start = np.random.default_rng(5).normal(size=weights.shape)
    statistics = TrainingFrames(utterances[0], dense=KINDS[kind].dense).statistics(space.mixture(start[1]))
    expected = slopes(lambda point: log_densities(space.mixture(point), utterances[0]).mean(), start[1])
    assert_allclose(Weights(space, start).gradient(Push(1, statistics, 1)), expected, atol=1e-7)

    def mean_loss(point):
        scores = np.array([[log_densities(space.mixture(each), x).mean() for each in point] for x in utterances])
        return loss(scores, np.arange(4))[0].mean()

    value, gradients = batch_loss(space, start, Tokens(utterances, np.arange(4)), loss)
    assert value == pytest.approx(mean_loss(start))
    assert_allclose(gradients, slopes(mean_loss, start), atol=1e-7)


@pytest.mark.parametrize("kind", SOME_KINDS)
def test_the_eigenspace_gradient_matches_finite_differences(kind):
    space, loss = random_space(kind, 2), Loss(2, 1.5, 2.0)
    utterances = people(random_space(kind, seed=1), 4, 50)[1]
    trials = [part for x in utterances for part in (x[30:38], x[38:])]
    episode = Episode(
        space.aligner.statistics(*(x[:30] for x in utterances)), space.aligner.statistics(*trials), np.arange(8) // 2
    )
    gradient = episode_loss(space, [episode], loss)[1]
    expected = slopes(lambda voices: episode_loss(replace(space, voices=voices), [episode], loss)[0], space.voices)
    assert abs(gradient).max() > 1e-3
    assert_allclose(gradient, expected, atol=1e-7)


def test_the_episodes_loss_is_that_of_eigengmm_decoding():
    space = random_space(spread=30)  # far apart, so that the posteriors do not move
    utterances, loss = people(space, 4, 40)[1], Loss(3, 1.0, 2.0)
    enrolled, trials = [x[:30] for x in utterances], [x[30:] for x in utterances]
    scores = EigenvoiceClassifier(space).fit(enrolled, range(4)).decision_function(trials)
    episode = Episode(space.aligner.statistics(*enrolled), space.aligner.statistics(*trials), np.arange(4))
    assert episode_loss(space, [episode], loss)[0] == pytest.approx(loss(scores, np.arange(4))[0].mean())


@cache
def enrolled_and_tested():
    space = random_space(n_voices=6)
    utterances = people(space, 8, 900)[1]
    return space, [x[:300] for x in utterances], [part for x in utterances for part in np.split(x[300:], 10)]


@pytest.mark.parametrize("options", [{}, {"decoder": "distance"}, {"decoder": "map"}, {"prior_strength": 1}], ids=str)
def test_every_decoder_names_new_speech(options):
    space, enrolment, trials = enrolled_and_tested()
    accuracy = EigenvoiceClassifier(space, **options).fit(enrolment, range(8)).score(trials, np.arange(80) // 10)
    # Plain MAP pulls everyone towards the mean voice, which costs it the most distant speaker here.
    assert accuracy > (0.85 if options.get("decoder") == "map" else 0.95)


@pytest.mark.parametrize("mce", ["gpd", "lbfgs"])
def test_mce_lowers_the_loss_and_parts_the_speakers(mce):
    space, enrolment, _ = enrolled_and_tested()
    space = replace(space, voices=space.voices[:, :, :2])
    tokens = Tokens([part for x in enrolment for part in np.split(x, 6)], np.arange(48) // 6)
    before, after = (EigenvoiceClassifier(space, mce=each).fit(enrolment, range(8)).weights_ for each in (None, mce))
    assert batch_loss(space, after, tokens, Loss(3))[0] < batch_loss(space, before, tokens, Loss(3))[0] - 0.005
    assert_array_equal(after, EigenvoiceClassifier(space, mce=mce).fit(enrolment, range(8)).weights_)


def test_the_diagnostics_match_their_definitions():
    assert mean_distance(np.array([[0.0, 0], [3, 4], [3, 0]])) == pytest.approx(4)

    def speakers(*means):
        return [Mixture(np.ones(1), np.array([[mean]]), Diagonal(np.ones((1, 1)))) for mean in means]

    integral = quad(lambda x: norm.pdf(x) * np.log(2 * norm.pdf(x) / (norm.pdf(x) + norm.pdf(x, 1.5))), -10, 10)[0]
    assert discriminability(speakers(0.0, 1.5), 100_000) == pytest.approx(integral, abs=0.005)
    assert discriminability(speakers(1.0, 1.0, 1.0)) == pytest.approx(0, abs=1e-9)
    assert discriminability(speakers(0.0, 50.0, 100.0)) == pytest.approx(np.log(3))


def scattered(seed=0):
    random, speakers = np.random.default_rng(seed), np.arange(600) // 6
    points = random.normal(size=(100, 4))[speakers] * [3, 1, 0.3, 0.1] + random.normal(size=(600, 4))
    return points @ random.normal(size=(4, 4)), speakers


def test_discriminants_match_scikit_learn():
    points, speakers = scattered()
    theirs = LinearDiscriminantAnalysis().fit(points, speakers).scalings_
    assert_allclose(abs(discriminants(points, speakers, 0)[0]), abs(theirs), rtol=0.1)
    assert np.degrees(subspace_angles(discriminants(points, speakers, 0)[0][:, :2], theirs[:, :2])).max() < 1e-4


def test_plda_scores_are_log_likelihood_ratios():
    points, speakers = scattered()
    plda = Plda.fit(points, speakers)
    enrolled, clips = plda.project(points[:3]), plda.project(points[4:9])
    between, total = np.diag(plda.between), np.diag(plda.between + 1)
    same, one = multivariate_normal(cov=np.block([[total, between], [between, total]])), multivariate_normal(cov=total)
    expected = [[same.logpdf(np.r_[a, b]) - one.logpdf(a) - one.logpdf(b) for a in enrolled] for b in clips]
    assert_allclose(plda.scorer(enrolled)(clips), expected)
