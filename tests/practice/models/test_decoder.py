import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax

from treatwise.practice.hierarchy import Cluster, Feature, Hierarchy
from treatwise.practice.models.decoder import Decoder


@st.composite
def hierarchies(draw):
    features = st.lists(st.tuples(st.booleans(), st.integers(1, 4)), max_size=3)
    return Hierarchy(
        tuple(
            Cluster(
                f"c{k}",
                tuple(Feature(f"f{j}", one, tuple("abcd"[:size])) for j, (one, size) in enumerate(own)),
            )
            for k, own in enumerate(draw(st.lists(features, min_size=1, max_size=4)))
        )
    )


def equations_1_to_6(hierarchy, logit):
    clusters = softmax([logit[cluster.name] for cluster in hierarchy.clusters])
    marginal = {}
    for cluster, chance in zip(hierarchy.clusters, clusters, strict=True):
        marginal[cluster.name] = chance
        for feature in cluster.features:
            labels = [f"{cluster.name}/{feature.name}/{value}" for value in feature.values]
            conditional = (softmax if feature.one_of else expit)([logit[label] for label in labels])
            marginal |= dict(zip(labels, chance * conditional, strict=True))
    return [marginal[label] for label in hierarchy.labels]


@given(hierarchies(), st.integers(0, 99))
def test_the_decoder_is_the_papers_equations(hierarchy, seed):
    logits = np.random.default_rng(seed).normal(scale=3, size=len(hierarchy.labels))
    decoder = Decoder.declared(hierarchy)
    expected = equations_1_to_6(hierarchy, dict(zip(hierarchy.labels, logits, strict=True)))
    assert decoder.marginal(decoder.conditional(logits)) == pytest.approx(expected)


def test_jax_and_numpy_decode_alike():
    decoder = Decoder.declared(Hierarchy((Cluster("a", (Feature("f", False, ("x", "y")),)), Cluster("b"))))
    logits = np.array([[1, -1, 300, -300]], dtype=np.float32)
    on_jax = decoder.marginal(decoder.conditional(jnp.asarray(logits)))
    np.testing.assert_allclose(on_jax, decoder.marginal(decoder.conditional(logits)), rtol=1e-5)


@given(hierarchies(), st.integers(0, 99))
def test_separate_estimates_are_made_to_obey_the_hierarchy(hierarchy, seed):
    decoder = Decoder.declared(hierarchy)
    conditional = decoder.coherent(np.random.default_rng(seed).uniform(1e-6, 1, len(hierarchy.labels)))
    totals, marginal = np.bincount(hierarchy.group_of, conditional), decoder.marginal(conditional)

    assert totals[hierarchy.one_of] == pytest.approx(1)
    assert (totals > 1 - 1e-9).all()
    assert (marginal <= marginal[hierarchy.cluster_of] + 1e-12).all()
