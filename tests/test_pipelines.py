"""Encoders as their makers meant them, and fine-tuning one on pairs."""

import json
from pathlib import Path

import httpx
import numpy as np
import onnxruntime
import pytest
import torch
from huggingface_hub import errors
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from toys import TOPICS, alike, base, corpus, labelled, transformer

import firth
from firth import nn
from firth.encode.pairs import Pairs
from firth.encode.tuned import _held
from firth.pretrained import finetuning, hub
from firth.pretrained.graph import Graph
from firth.pretrained.hub import Source
from firth.pretrained.transformer import Transformer

TEXTS = [" ".join(text.split()[: 1 + i % 9]) for i, text in enumerate(corpus(20))] + ["The CAT"]
PROMPTS = {"query": "near a ", "passage": "with the saw "}


def pooling(*modes, **settings):
    return modules.Pooling(16, pooling_mode=modes, **settings)


SHAPES = {
    **{
        mode: lambda mode=mode: [pooling(mode)]
        for mode in ("cls", "max", "mean_sqrt_len_tokens", "weightedmean", "lasttoken")
    },
    "joined": lambda: [pooling("cls", "mean", "max"), modules.Normalize()],
    "dense": lambda: [
        pooling("mean"),
        modules.Dense(16, 12),
        modules.Normalize(),
        modules.LayerNorm(12),
        modules.Dense(12, 8, bias=False, activation_function=None),
    ],
    "without the prompt": lambda: [pooling("mean", "weightedmean", include_prompt=False)],
}


def made(folder, after, family="bert", **settings):
    body = modules.Transformer(str(transformer(folder / "body", family, initializer_range=0.3)))
    SentenceTransformer(modules=[body, *after], device="cpu", **settings).save(str(folder / "st"))
    return str(folder / "st"), SentenceTransformer(str(folder / "st"), device="cpu")


@pytest.mark.parametrize(
    ("shape", "family"), [*((shape, "bert") for shape in SHAPES), ("dense", "modernbert")]
)
def test_every_use_of_a_pipeline_gives_what_sentence_transformers_does(shape, family, tmp_path):
    folder, peer = made(
        tmp_path, SHAPES[shape](), family, prompts=PROMPTS, default_prompt_name="query"
    )
    expected, encoder = peer.encode(TEXTS), firth.Pretrained(folder)
    np.testing.assert_allclose(encoder.encode(TEXTS), expected, atol=1e-4)
    documents = encoder._for_role("document").encode(TEXTS)
    np.testing.assert_allclose(documents, peer.encode(TEXTS, prompt_name="passage"), atol=1e-4)

    own = Transformer.restore(Transformer.open(Source.find(folder)).state())
    tokens, rows = own.pieces.windows(TEXTS).tokens, np.arange(len(TEXTS))
    batch, graph = tokens.padded(rows), Graph()
    graph.output("vectors", own.network(graph, portable=True).output(own.pooling), ["n", own.dim])
    mask = np.arange(batch.ids.shape[1]) < batch.lengths[:, None]
    inputs = {"input_ids": batch.ids[..., 0], "attention_mask": mask.astype(np.int64)}
    [exported] = onnxruntime.InferenceSession(graph.serialized()).run(None, inputs)
    top = nn.transformer.Top(nn.transformer.rebuilt(own.config, own.weights), 1, False)
    with torch.no_grad():
        trained = nn.transformer.pooled(*top(nn.runtime.placed(batch, "cpu")), own.pooling).numpy()
    for found in (own.pooled(tokens), exported, trained):
        scale = np.linalg.norm(found, axis=1, keepdims=True) if own.pipeline.normalizes else 1
        np.testing.assert_allclose(found / scale, expected, atol=1e-4)


def test_models_build_on_a_base_with_dense_layers(tmp_path):
    folder, _ = made(tmp_path, [pooling("cls", "mean"), modules.Dense(32, 24)])
    assert firth.StaticEncoder(base=folder).fit().encode(["cat"]).shape == (1, 24)
    model = firth.TransformerClassifier(base=folder, method="fine-tune", blend=False, epochs=20)
    model.fit(*labelled(150)).save(tmp_path / "m")
    assert firth.load(tmp_path / "m").score(*labelled(60, seed=1)) > 0.7


@pytest.mark.parametrize("file", ["sentence_bert_config.json", "tokenizer_config.json"])
def test_lower_casing_is_obeyed_wherever_it_is_asked_for(file, tmp_path):
    folder, _ = made(tmp_path, [pooling("mean")])

    def edit(name, change):
        settings = json.loads(Path(folder, name).read_text())
        change(settings)
        Path(folder, name).write_text(json.dumps(settings))

    edit("tokenizer.json", lambda settings: settings["normalizer"].update(lowercase=False))
    edit("tokenizer_config.json", lambda settings: settings.update(do_lower_case=False))
    assert np.ptp(firth.Pretrained(folder).encode(["CAT", "cat"]), axis=0).any()
    edit(file, lambda settings: settings.update(do_lower_case=True))
    expected = SentenceTransformer(folder, device="cpu").encode(["CAT"])
    np.testing.assert_allclose(firth.Pretrained(folder).encode(["CAT"]), expected, atol=1e-4)
    assert not np.ptp(firth.StaticEncoder(base=folder).fit().encode(["CAT", "cat"]), axis=0).any()


def test_a_module_that_firth_lacks_still_encodes_and_is_no_base(tmp_path):
    folder, peer = made(tmp_path, [pooling("mean"), modules.Dense(16, 16, use_residual=True)])
    np.testing.assert_allclose(
        firth.Pretrained(folder).encode(TEXTS), peer.encode(TEXTS), atol=1e-4
    )
    with pytest.raises(firth.FirthError, match="'Dense' module"):
        firth.StaticEncoder(base=folder).fit()


def test_a_search_gives_queries_and_documents_their_own_prompts(tmp_path):
    folder, peer = made(tmp_path, [pooling("mean"), modules.Normalize()], prompts=PROMPTS)
    firth.Index(encoder=firth.Pretrained(folder)).fit(TEXTS).save(tmp_path / "m")
    documents = peer.encode(TEXTS, prompt_name="passage")
    np.testing.assert_allclose(firth.load(tmp_path / "m")._dense.vectors, documents, atol=2e-3)
    [best] = firth.similar(firth.Pretrained(folder), "plum", 1, among=TEXTS)
    assert best.similarity == pytest.approx((documents @ peer.encode_query("plum")).max(), abs=1e-4)
    Path(folder, "config_sentence_transformers.json").unlink()
    facts = firth.Pretrained(Path(folder).rename(tmp_path / "e5-tiny")).describe()
    assert (facts["query_prompt"], facts["document_prompt"]) == ("query: ", "passage: ")


def refusal(kind, status):
    return kind("no", response=httpx.Response(status, request=httpx.Request("GET", "http://hub")))


@pytest.mark.parametrize(
    ("error", "advice"),
    [
        (refusal(errors.RepositoryNotFoundError, 404), "no such model"),
        (refusal(errors.GatedRepoError, 403), "Accept its terms"),
        (refusal(errors.RevisionNotFoundError, 404), "no such revision"),
        (refusal(errors.HfHubHTTPError, 429), "Wait a few minutes"),
        (httpx.ConnectError("down"), "Check the network"),
    ],
)
@pytest.mark.parametrize("wrapped", [False, True])
def test_each_fault_of_the_hub_has_its_own_advice(error, advice, wrapped, monkeypatch):
    def fail(*_, **__):
        if wrapped:
            raise errors.LocalEntryNotFoundError("not cached") from error
        raise error

    monkeypatch.setattr("huggingface_hub.snapshot_download", fail)
    with pytest.raises(firth.FirthError, match=advice):
        firth.Pretrained("someone/something")


def test_a_default_base_is_pinned_where_the_hub_has_that_revision(monkeypatch):
    asked = []

    def download(name, revision):
        asked.append(revision)
        if len(asked) == 1:
            raise hub.NoSuchRevision("none")
        return Path(base())

    monkeypatch.setattr(hub, "download", download)
    firth.StaticEncoder().fit()
    assert asked[:2] == [finetuning._REVISIONS[finetuning.TOPICAL], ""]


def test_the_scores_before_and_after_are_those_of_the_base_and_the_result(run, monkeypatch):
    monkeypatch.setattr(finetuning.FineTuning, "last_pass", lambda *_: None)
    tuned = firth.FineTunedEncoder(base=base(), threads=1).fit(*alike())
    pairs, scores = alike()
    held = np.flatnonzero(_held(Pairs.of(pairs, scores), 0))
    Path("t.tsv").write_text("\n".join(f"{pairs[i][0]}\t{pairs[i][1]}\t{scores[i]}" for i in held))
    for name, model in (("before", firth.Pretrained(base())), ("after", tuned)):
        assert tuned.held_out_[name] == pytest.approx(model.evaluate("t.tsv")["spearman"], abs=0.03)
    assert tuned.held_out_["after"] > tuned.held_out_["before"] + 0.2


def test_matching_pairs_teach_a_search_what_its_words_cannot(run, ask):
    """Each animal goes with one tool."""
    partners = dict(zip(TOPICS["animals"], TOPICS["tools"], strict=True))
    asked = [
        (f"{a} {x} {y}", t) for a, t in partners.items() for x in TOPICS["fruit"] for y in "abcd"
    ]
    rows = [f"{i},{query},{tool},the plum" for i, (query, tool) in enumerate(asked)]
    Path("p.csv").write_text("id,query,positive,negative\n" + "\n".join(rows))
    said = run("train", "encoder", "p.csv", "--base", base(), "-o", "m", "--epochs", 10).stdout
    assert "nDCG@10" in said and firth.load("m").held_out_["after"] > 0.9
    Path("d.txt").write_text("\n".join(TOPICS["tools"]))
    run("train", "index", "d.txt", "--encoder", "m", "-o", "index")
    hits = firth.load("index").search([f"{animal} pear e" for animal in partners], 1)
    assert [best.text for [best] in hits] == TOPICS["tools"]
    assert ask("train", "static", "--base", "m", "-o", "static")[0]["dim"] == 64
    assert (
        "holds a static" in run("train", "static", "--base", "static", "-o", "x", status=2).stderr
    )


def test_the_base_is_kept_if_tuning_is_no_better():
    with pytest.warns(firth.FirthWarning, match="base is kept"):
        model = firth.FineTunedEncoder(base=base(), quantize=False, rate=1e-12).fit(*alike(60))
    np.testing.assert_allclose(
        model.encode(TEXTS), firth.Pretrained(base()).encode(TEXTS), atol=1e-6
    )


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("text,label\n" + "a cat,x\n" * 20, "--pair"),
        (
            "sentence1,sentence2,score\n" + "a,b,1\n" * 20 + "a,b,high\n",
            "row 22: 'high' is not a number",
        ),
        ("query,document\n" + "a,b\n" * 20, "1 different first text"),
        ("a,b,c\nx,y,z\n", "--pair"),
    ],
)
def test_what_is_not_pairs_is_refused(table, message, run):
    Path("t.csv").write_text(table)
    assert message in run("train", "encoder", "t.csv", "--base", base(), "-o", "m", status=2).stderr
