"""What speed.py times. Paths are those that speed_inputs.py writes in the working directory."""

import os
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from timing import HUB_MODELS

PYTHON = shlex.quote(sys.executable)
ONNX_PYTHON = shlex.quote(os.environ.get("ONNX_PYTHON", sys.executable))
ASRKIT = shlex.quote(str(Path(sys.executable).with_name("asrkit")))
MODELS = {  # trained on AN4: each one's settings
    "default": "",
    "bpe": "units.kind=bpe units.size=300",
    "no-blank": "-c no-blank",
    "sub-units": "-c sub-units",
    "blank-per-symbol": "-c blank-per-symbol",
}
VARIANTS = list(MODELS)[1:]
SETS = {"test": "6 min", "hour": "1 h", "hours": "4 h"}
KALDI_JOBS = os.process_cpu_count()


class Program(NamedTuple):
    command: str  # for a shell
    outputs: tuple[str, ...] = ()  # directories that are removed before each run, so that no stage is skipped
    is_function: bool = False  # with --repeat, it reports the time of a later call


class Job(NamedTuple):
    name: str
    size: str
    ours: Program
    peers: dict[str, Program]

    @property
    def title(self) -> str:
        return f"{self.name}, {self.size}"


def asrkit(arguments: str, *outputs: str) -> Program:
    return Program(f"{ASRKIT} {arguments}", outputs)


def script(name: str, arguments: str, python: str = PYTHON) -> str:
    return f"{python} {shlex.quote(str(Path(__file__).with_name(name)))} {arguments}"


def call(arguments: str) -> Program:
    return Program(script("speed_calls.py", arguments), is_function=True)


def peer(arguments: str, is_function: bool = False) -> Program:
    return Program(script("speed_peers.py", arguments), is_function=is_function)


def onnx(arguments: str, is_function: bool = False) -> dict[str, Program]:
    return {"ONNX Runtime": Program(script("onnx_peer.py", arguments, ONNX_PYTHON), is_function=is_function)}


def kaldi(command: str, jobs: int = 1) -> dict[str, Program]:
    """JOB in the command stands for each one's number."""
    started = "".join(f"{command.replace('JOB', str(job))} & job{job}=$!; " for job in range(jobs))
    waits = " && ".join(f"wait $job{job}" for job in range(jobs))
    return {"Kaldi": Program(f"export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1; mkdir ark; {started}{waits}", ("ark",))}


def starting() -> Iterator[Job]:
    empty = Program(f"{PYTHON} -c 'import typer; typer.run(lambda: None)' --help")
    yield Job("--help", "none", asrkit("--help"), {"an empty typer program": empty})
    python = Program(f"{PYTHON} -c pass")
    yield Job("import asrkit", "none", Program(f"{PYTHON} -c 'import asrkit'"), {"Python alone": python})


def preparing() -> Iterator[Job]:
    def prep(kind: str, source: str, count: int, counted: str = "files") -> Job:
        lhotse = {"Lhotse": peer(f"lhotse{'_folder' * (kind == 'folder')} {counted}{count}")}
        ours = asrkit(f"prep {kind} {counted}{count}/{source} out", "out")
        return Job(f"prep {kind}", f"{count:,} {counted}", ours, lhotse)

    for kind, source in ("folder", "audio"), ("table", "table.csv"), ("kaldi", "."):
        yield from (prep(kind, source, count) for count in (100, 100_000))
    for kind in "librispeech", "sphinx", "timit":
        yield from (prep(kind, kind, count) for count in (100, 4000))
    for kind in "textgrid", "elan":
        yield from (prep(kind, kind, count, "intervals") for count in (100, 4000))
    for kind in "demo", "toy":
        yield Job(f"prep {kind}", "its own", asrkit(f"prep {kind} out", "out"), {"Lhotse": peer("lhotse files100")})
    cut = asrkit("prep folder joined/test out --cut", "out")
    yield Job("prep folder --cut", "6 min", cut, {"PocketSphinx": peer("pocketsphinx test")})
    for count in 100, 100_000:
        checking = {"stat of each file": peer(f"stat files{count}/wav.scp")}
        yield Job("status", f"{count:,} files", asrkit(f"status files{count}/exp"), checking)


def extracting() -> Iterator[Job]:
    def features(name: str, corpus: str, size: str, settings: str = "features.bins=80") -> Job:
        program = "compute-mfcc-feats" if "mfcc" in settings else "compute-fbank-feats --num-mel-bins=80"
        theirs = kaldi(f"{program} --dither=0 scp:{corpus}/JOB.scp ark:ark/JOB", KALDI_JOBS)
        return Job(name, size, asrkit(f"features {corpus}/exp {settings}", f"{corpus}/exp/features"), theirs)

    yield from (features("features", f"wav{copies}", size) for copies, size in ((1, "6 min"), (100, "10 h")))
    yield features("features, MFCC", "wav100", "10 h", "features.kind=mfcc features.deltas=0")
    for name, corpus in ("44.1 kHz stereo", "stereo"), ("MP3", "mp3"):
        yield from (features(f"features, {name}", f"{corpus}{n}", size) for n, size in ((1, "6 min"), (20, "2 h")))
    for name in "test", "hours":
        theirs = kaldi(f"copy-feats ark:kaldi/{name}/exported/feats.ark ark,scp:ark/feats.ark,ark/feats.scp")
        yield Job("export features", SETS[name], asrkit(f"export features an4 --set {name} -o out", "out"), theirs)


def training() -> Iterator[Job]:
    def train(name: str, exp: str, size: str, settings: str = "") -> Job:
        ours = asrkit(f"train {exp} --name timed training.epochs=2 {settings}", f"{exp}/models/timed")
        preset = settings.removeprefix("-c ") if settings.startswith("-c ") else "default"
        return Job(name, f"2 epochs of {size}", ours, {"a plain loop": peer(f"plain_training {exp} 2 {preset}")})

    yield train("train", "train-small", "6 min")
    yield train("train", "train-large", "42 min")
    for name, settings in {**{name: MODELS[name] for name in VARIANTS}, "viterbi": "-c viterbi"}.items():
        yield train(f"train, {name}", "train-large", "42 min", settings)
    for name, size in ("small", "20,000 words"), ("large", "1.5 million words"):
        peers = {
            "KenLM": Program(f"lmplz -o 3 -S 1G --discount_fallback --text text/{name} --arpa theirs.arpa"),
            "IRSTLM": Program(f"irstlm tlm -tr=text/{name}.marked -n=3 -lm=msb -ps=no -o=theirs.arpa"),
        }
        yield Job("lm", size, asrkit(f"lm --text text/{name} -o out/lm.arpa", "out"), peers)


def decoding() -> Iterator[Job]:
    def decode(name: str, set_name: str, model: str = "default", with_lm: bool = False) -> Job:
        search = "--lm words3 --lm-weight 0.5 --word-bonus 0" * with_lm
        ours = asrkit(f"decode timed --set {set_name} --model an4/models/{model} {search}", "timed/decode")
        label = "a plain loop and ctc-beam-decoder" if with_lm else "a plain loop"
        return Job(name, SETS[set_name], ours, {label: peer(f"plain_decoding {set_name} {'lm' * with_lm}")})

    yield from (decode("decode", name) for name in ("test", "hours"))
    yield from (decode("decode --lm", name, with_lm=True) for name in ("test", "hours"))
    yield from (decode(f"decode --lm, {model}", "hours", model, with_lm=True) for model in VARIANTS)
    for model, hub_id in HUB_MODELS.items():
        for audio, size in ("short/speech.wav", "5 s"), ("test/speech.mp3", "6 min of MP3"):
            ours = asrkit(f"transcribe joined/{audio} --model {hub_id} --format srt")
            yield Job(f"transcribe, {model}", size, ours, onnx(f"onnx/{model} joined/{audio}"))


def aligning() -> Iterator[Job]:
    def align(name: str, set_name: str, options: str, peers: dict[str, Program]) -> Job:
        return Job(name, SETS[set_name], asrkit(f"align timed --set {set_name} {options}", "timed/align"), peers)

    for name in "test", "hour":
        yield align("align", name, "--model an4/models/default", {"PocketSphinx": peer(f"pocketsphinx {name}")})
    for model, name in ("default", "test"), *((model, "hour") for model in MODELS):
        title = "align --plain" + f", {model}" * (model != "default")
        yield align(title, name, f"--plain --model an4/models/{model}", {"torchaudio": peer(f"plain_aligning {name}")})
    for title, options in ("align --audio", ""), ("align --audio --model builtin", "--model builtin"):
        for name, size in ("short", "5 s"), ("test", "6 min"):
            files = f"--audio joined/{name}/speech.wav --text joined/{name}/speech.txt -o out/speech.TextGrid"
            peers = {"PocketSphinx": peer(f"pocketsphinx {name}")}
            peers |= {} if options else {"torchaudio": peer(f"wav2vec2_aligning {name}")}
            yield Job(title, size, asrkit(f"align {files} --language en {options}", "out"), peers)


def scoring() -> Iterator[Job]:
    sizes = {"small": "100 utterances", "large": "100,000 utterances", "long": "one of 30,000 words"}
    for name, size in sizes.items():
        ref, hyp = f"scoring/{name}.ref", f"scoring/{name}.hyp"
        peers = kaldi(f"compute-wer --text ark:{ref} ark:{hyp}") | {"jiwer": peer(f"jiwer {ref} {hyp}")}
        yield Job("score", size, asrkit(f"score --ref {ref} --hyp {hyp}"), peers)
    for name in "small", "large":
        ref, hyp = f"scoring/{name}.ref.trn", f"scoring/{name}.hyp.trn"
        sclite = Program(f"sctk sclite -D -r {ref} trn -h {hyp} trn -i spu_id -o sum stdout")
        yield Job("score --sclite", sizes[name], asrkit(f"score --sclite --ref {ref} --hyp {hyp}"), {"sclite": sclite})
    for name in "test", "hours":
        ctms = f"an4/align/default/{name}/words.ctm", f"an4/align/bpe/{name}/words.ctm"
        sclite = Program("sctk sclite -T -r {} ctm -h {} ctm -o sum stdout".format(*ctms))
        ours = asrkit("score --alignment --ref {} --hyp {}".format(*ctms))
        yield Job("score --alignment", SETS[name], ours, {"sclite": sclite})
    for name in "test", "hours":
        texts = [f"ark:an4/decode/{model}/{name}/best-path/text" for model in ("default", "bpe")]
        theirs = kaldi(f"compute-wer-bootci ark:an4/data/{name}/text {' '.join(texts)}")
        yield Job("compare", SETS[name], asrkit(f"compare an4 --set {name}"), theirs)
    for name in "test", "hours":
        ours = asrkit(f"report an4 --set {name} --model default")
        yield Job("report", SETS[name], ours, {"torch and matplotlib": peer("plain_report")})
    for name in "test", "hours":
        ours = asrkit(f"export eaf an4 --set {name} --model default --alignment -o out", "out")
        yield Job("export eaf", SETS[name], ours, {"pympi": peer(f"pympi {name}")._replace(outputs=("out",))})


def functions() -> Iterator[Job]:
    def job(name: str, size: str, ours: str, **peers: str) -> Job:
        labelled = {label.replace("_", "-"): peer(arguments, is_function=True) for label, arguments in peers.items()}
        return Job(name, size, call(ours), labelled)

    for shape in "2 90 29 14", "24 700 41 150", "20 350 2048 45":
        size = "{} × {} frames, {} tokens".format(*shape.split())
        yield job("ctc_loss", size, f"ctc_loss {shape}", torch=f"torch_loss {shape}")
    for name, size in ("short", "5 s"), ("hour", "1 h"):
        peers = {"torchaudio": f"torchaudio_fbank {name}", "kaldi_native_fbank": f"native_fbank {name}"}
        yield job("fbank", size, f"fbank {name}", **peers)
    for count, size in (1, "one utterance"), (130, "6 min joined"):
        yield job("forced_align", size, f"forced_align {count}", torchaudio=f"torchaudio_align {count}")
    yield job("forced_align", "1 h joined", "forced_align 1300")  # torchaudio's runs out of memory
    for name, model, lm in ("", "wav2vec2", ""), (", trigram", "wav2vec2", "lm"), (", BPE, trigram", "parakeet", "lm"):
        for count, size in (1, "one utterance"), (1300, "1 h"):
            arguments = f"{model} {count} {lm}"
            yield job(f"BeamDecoder{name}", size, f"beam {arguments}", ctc_beam_decoder=f"beam {arguments}")
    yield job("BeamDecoder.stream", "1 h", "stream wav2vec2 1300", ctc_beam_decoder="beam wav2vec2 1300")
    for model in VARIANTS[1:]:
        yield job(f"BeamDecoder, {model}", "1 h", f"beam {model} 1300", ctc_beam_decoder="beam default 1300")
    for name, size in ("small", "1 MB"), ("large", "47 MB"):
        yield job("load_lm, a new file", size, f"load_lm {name} new", KenLM=f"kenlm {name}")
        yield job("load_lm, again", size, f"load_lm {name}", KenLM=f"kenlm {name}")
    for name, size in ("short", "5 s"), ("test", "130 files, 6 min"):
        peers = onnx(f"onnx/parakeet utterances/{name}/*.wav", is_function=True)
        yield Job("Recognizer.transcribe", size, call(f"recognizer {name}"), peers)
    for name, size in ("short", "5 s"), ("test", "130 files, 6 min"):
        peers = {"PocketSphinx": f"pocketsphinx {name}", "torchaudio": f"wav2vec2_aligning {name}"}
        yield job("Aligner", size, f"aligner {name}", **peers)


def all_jobs() -> dict[str, list[Job]]:
    return {
        "Starting and preparing": [*starting(), *preparing()],
        "Features": [*extracting()],
        "Training and language models": [*training()],
        "Decoding and transcribing": [*decoding()],
        "Aligning": [*aligning()],
        "Scoring and reporting": [*scoring()],
        "Python functions": [*functions()],
    }
