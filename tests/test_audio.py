"""Reading audio: every form gives the samples that were written, and every broken file is named."""

import io
import socket
import struct
import wave
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile
from audio_files import DIFF0, DIFF1, DIFF2, DIFF3, write_media, write_shortened
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from msgspec.structs import replace

from asrkit.corpora.demo import example_speech
from asrkit.errors import AsrkitError
from asrkit.formats import audio, media
from asrkit.formats.audio import audio_length, inspect_audio, inspect_usual_content, read_audio, read_blocks

RATE = 16000
_SPEECH = np.concatenate(example_speech(30))
PCM = np.round(np.stack([_SPEECH[:96_000], _SPEECH[-96_000:]], axis=1) * 30000).astype(np.int16)
STEREO = (PCM / 32768).astype(np.float32)
MONO = STEREO[:, 0]
SAMPLES = arrays(np.int16, st.tuples(st.integers(1, 700), st.integers(1, 3)))


def by_soundfile(container, subtype=None, samples=PCM):
    return lambda path: soundfile.write(path, samples, RATE, subtype, format=container)


def by_ffmpeg(codec, container, **options):
    return lambda path: write_media(path, STEREO, RATE, codec, container, **options)


LOSSLESS = {
    "wav": by_soundfile("WAV"),
    "wav24": by_soundfile("WAV", "PCM_24"),
    "wav32": by_soundfile("WAV", "PCM_32"),
    "float": by_soundfile("WAV", "FLOAT", STEREO),
    "extensible": by_soundfile("WAVEX", "PCM_24"),
    "rf64": by_soundfile("RF64"),
    "w64": by_soundfile("W64"),
    "aiff": by_soundfile("AIFF"),
    "au": by_soundfile("AU"),
    "sphere": by_soundfile("NIST"),
    "flac": by_soundfile("FLAC"),
    "shorten": lambda path: write_shortened(path, PCM),
    "alac": by_ffmpeg("alac", "mp4"),
    "flac in ogg": by_ffmpeg("flac", "ogg"),
    "video with pcm": by_ffmpeg("pcm_s16le", "matroska", video=True),
}
LOSSY = {
    "mp3": by_soundfile("MP3", samples=STEREO),
    "vorbis": by_soundfile("OGG", "VORBIS"),
    "opus": by_soundfile("OGG", "OPUS"),
    "m4a": by_ffmpeg("aac", "mp4"),
    "video": by_ffmpeg("aac", "mp4", video=True),
}
UNTRIMMED = {  # their encoders' delay stays in
    "aac": by_ffmpeg("aac", "adts"),
    "webm": by_ffmpeg("libopus", "webm"),
    "transport stream": by_ffmpeg("mp2", "mpegts"),
    "mp3 with no summary": by_ffmpeg("mp3", "mp3", options={"write_xing": "0"}),
}
FORMS = LOSSLESS | LOSSY | UNTRIMMED


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Each form, under a name that says that it is another."""
    directory = tmp_path_factory.mktemp("audio")
    paths = {form: directory / f"{form}.{'mp3' if form == 'wav' else 'wav'}" for form in FORMS}
    for form, write in FORMS.items():
        write(paths[form])
    return paths


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("scratch") / "audio"


def wav_bytes(samples=PCM):
    """By the standard library, with a header of 44 bytes."""
    with wave.open(content := io.BytesIO(), "wb") as file:
        file.setparams((samples.shape[1], 2, RATE, 0, "NONE", ""))
        file.writeframes(samples.astype("<i2").tobytes())
    return content.getvalue()


def written(path, content):
    path.unlink(missing_ok=True)
    path.write_bytes(content)
    return path


def channels_of(path, count=2):
    return np.stack([read_audio(path, channel=channel + 1)[0] for channel in range(count)], axis=1)


def by_pyav(path):
    """The first channel."""
    with av.open(path.open("rb")) as container:
        convert = av.AudioResampler("fltp")
        return np.concatenate([convert.resample(frame)[0].to_ndarray()[0] for frame in container.decode(audio=0)])


@pytest.mark.parametrize("form", LOSSLESS)
def test_lossless_forms_give_the_samples_and_one_signature(files, form):
    np.testing.assert_array_equal(channels_of(files[form]), STEREO)
    np.testing.assert_allclose(read_audio(files[form])[0], STEREO.mean(axis=1), atol=1e-7)
    facts = inspect_audio(files[form])
    assert (facts.samples, facts.rate, facts.channels, facts.is_plain_wav, facts.is_silent) == (
        len(PCM),
        RATE,
        2,
        form == "wav",
        False,
    )
    assert facts.signature == inspect_audio(files["wav"]).signature != inspect_audio(files["wav"], 2).signature


@pytest.mark.parametrize("form", LOSSY)
def test_lossy_forms_are_not_shifted_by_one_sample(files, form):
    samples, rate = read_audio(files[form], channel=1)
    assert rate == RATE and 0 <= len(samples) - len(MONO) < 1024
    errors = [np.square(np.roll(samples[: len(MONO)], lag) - MONO).sum() for lag in (0, -1, 1)]
    assert errors[0] < min(*errors[1:], 0.05 * np.square(MONO).sum())


@pytest.mark.parametrize(("subtype", "step"), [("PCM_U8", 2**-7), ("ULAW", 2**-5), ("ALAW", 2**-5)])
def test_eight_bit_wav(tmp_path, subtype, step):
    soundfile.write(tmp_path / "a.wav", PCM, RATE, subtype)
    np.testing.assert_allclose(channels_of(tmp_path / "a.wav"), STEREO, atol=step)


@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=8)
@given(st.floats(0, 1) | st.floats(0.95, 1), st.integers(0, 5000))
def test_a_segment_is_that_part_of_the_whole(files, form, place, length):
    whole, rate = read_audio(files[form], channel=2)
    first = round(place * len(whole))
    segment, expected = read_audio(files[form], first / rate, (first + length) / rate, 2)[0], whole[first:][:length]
    assert audio_length(files[form]) == (len(whole), rate) and len(segment) == len(expected)
    # AAC fills some bands with noise of its own making, and Opus takes long to forget where it started.
    share = 1e-3 if form in ("m4a", "video", "aac", "webm", "opus", "transport stream") else 0
    assert np.square(segment - expected).sum() <= len(segment) * (share * np.square(whole).mean() + 1e-12)


@pytest.mark.parametrize("form", ["wav", "shorten", "mp3", "m4a"])
def test_blocks_have_one_size_and_make_the_whole(files, form, monkeypatch):
    monkeypatch.setattr(audio, "_BLOCK_VALUES", 2 * 7001)
    blocks = list(read_blocks(files[form], channel=1))
    assert {len(block) for block in blocks[:-1]} == {7001}
    np.testing.assert_array_equal(np.concatenate(blocks), read_audio(files[form], channel=1)[0])


@pytest.mark.parametrize(("codec", "container"), [("aac", "adts"), ("flac", "matroska")])
def test_a_late_segment_decodes_only_what_is_near_it(tmp_path, monkeypatch, codec, container):
    path = write_media(tmp_path / "long", np.tile(STEREO[:, :1], (4, 1)), 8000, codec, container)
    audio_length(path)
    decoded, decode = [], media._frames

    def counted(packet, may_fail):
        decoded.extend(frames := decode(packet, may_fail))
        return frames

    monkeypatch.setattr(media, "_frames", counted)
    assert len(read_audio(path, 44, 45)[0]) == 8000
    assert 8000 < sum(frame.samples for frame in decoded) < 10 * 8000


def test_a_late_segment_of_matroska_with_no_index_skips_what_is_before_it(tmp_path, monkeypatch):
    samples = np.tile(STEREO[:, :1], (30, 1))
    path = write_media(tmp_path / "live", samples, RATE, "flac", "matroska", options={"live": "1"})
    audio_length(path)
    counts, read = [], media.Spliced.readinto
    monkeypatch.setattr(media.Spliced, "readinto", lambda *given: counts.append(read(*given)) or counts[-1])
    np.testing.assert_array_equal(read_audio(path, 170, 171)[0], samples[170 * RATE : 171 * RATE, 0])
    assert 0 < sum(counts) < path.stat().st_size / 5


@pytest.mark.parametrize("form", ["m4a", "video"])
def test_a_late_segment_of_an_mp4_does_not_read_its_table_again(files, monkeypatch, form):
    whole = by_pyav(files[form])
    audio_length(files[form])
    monkeypatch.delattr(av, "open")
    segment = read_audio(files[form], 4, 5, 1)[0]
    assert np.square(segment - whole[4 * RATE : 5 * RATE]).mean() < 1e-3 * np.square(whole).mean()


@given(SAMPLES, st.integers(0, 2), st.integers(0, 9000), st.sampled_from([b"", b"LIST\5\0\0\0INFOx\0"]))
def test_a_wav_in_memory_has_the_facts_that_libsndfile_finds(scratch, samples, silent, length, tags):
    samples = np.concatenate(
        [np.full((silent * 2048, samples.shape[1]), 7), np.resize(samples, (length, samples.shape[1]))]
    )
    plain = wav_bytes(samples)
    content = b"RIFF" + struct.pack("<I", len(plain) + len(tags) - 8) + plain[8:36] + tags + plain[36:]
    soundfile.write(other := io.BytesIO(), samples.astype(np.int16), RATE, format="AIFF")
    expected = replace(inspect_audio(written(scratch, other.getvalue())), container="WAV", is_plain_wav=True)
    assert inspect_audio(written(scratch, content)) == expected
    is_usual = samples.shape[1] == 1 and len(np.unique(samples[:4096])) > 1
    assert inspect_usual_content(content) == (expected if is_usual else None)


def test_sound_that_starts_after_the_picture_keeps_the_videos_clock(tmp_path):
    path = write_media(tmp_path / "late.mkv", STEREO, RATE, "pcm_s16le", "matroska", video=True, delay=RATE)
    np.testing.assert_array_equal(read_audio(path, 0.5, 2.0, 1)[0], np.append(np.zeros(RATE // 2), MONO[:RATE]))


@pytest.mark.parametrize("rate", [8000, 22050, 44100])
def test_mp3_of_varying_bit_rate_without_its_header_or_joined_to_another(tmp_path, rate):
    noise = np.random.default_rng(0).normal(0, 0.2, 3000)  # large frames first make a guessed length too short
    soundfile.write(path := tmp_path / "a.mp3", np.append(noise, MONO), rate, bitrate_mode="VARIABLE")
    np.testing.assert_allclose(read_audio(path)[0], by_pyav(path), atol=1e-4)
    content = path.read_bytes()
    with av.open(path) as container:
        sound = content[next(container.demux()).pos :]
    expected = by_pyav(written(path, sound))
    tag = b"ID3\3\0\0\0\0\x10\0" + sound[:2048]
    np.testing.assert_allclose(read_audio(written(path, tag + sound + b"TAG" + bytes(125)))[0], expected, atol=1e-4)
    assert audio_length(written(path, sound + tag + sound))[0] == 2 * len(expected)
    assert audio_length(written(path, content + content))[0] > 2 * (len(noise) + len(MONO))


def test_ogg_streams_joined_end_to_end_are_all_read(files, tmp_path):
    LOSSY["vorbis"](tmp_path / "other.ogg")
    content = files["vorbis"].read_bytes() + (tmp_path / "other.ogg").read_bytes()
    assert len(read_audio(written(tmp_path / "both.ogg", content))[0]) == pytest.approx(2 * len(PCM), abs=1024)


def test_opus_copied_out_of_a_webm(files, tmp_path):
    with av.open(files["webm"]) as source, av.open(path := tmp_path / "a.opus", "w") as output:
        stream = output.add_stream_from_template(source.streams.audio[0])
        for packet in source.demux():
            if packet.size:
                packet.stream, packet.pts, packet.dts = stream, packet.pts + 20, packet.dts + 20
                output.mux(packet)
    np.testing.assert_allclose(read_audio(path, 2, 3, 1)[0], by_pyav(path)[96_000:144_000], atol=1e-3)


@given(SAMPLES, st.sampled_from([1, 2]), st.integers(1, 300), st.integers(0, 8))
def test_shorten_is_lossless(scratch, samples, version, block, shift):
    scratch.unlink(missing_ok=True)
    write_shortened(scratch, samples >> shift, version=version, block=block, shift=shift)
    np.testing.assert_array_equal(channels_of(scratch, samples.shape[1]) * 32768, samples >> shift << shift)


def test_ffmpeg_reads_the_shorten_that_these_tests_write(tmp_path):
    path = write_shortened(tmp_path / "a.sph", PCM[:9000] >> 2, shift=2, commands=(DIFF0, DIFF1, DIFF2, DIFF3))
    np.testing.assert_array_equal(by_pyav(path) * 32768, PCM[:9000, 0] >> 2 << 2)


@pytest.mark.parametrize("kind", [0, 8])
@pytest.mark.parametrize(("shift", "codes"), [(0, range(128)), (2, [0, 4, 8, 12, *range(16, 32, 2), *range(32, 128)])])
def test_shortened_mu_law(tmp_path, kind, shift, codes):
    """Values are ranks among the magnitudes in use. Kind 8 keeps -1 for the negative zero."""
    ranks = np.arange(len(codes))
    values = np.append(ranks, -ranks - (kind == 8))[:, None]
    plain = io.BytesIO(bytes([255 - code for code in codes] + [127 - code for code in codes]))
    expected = soundfile.read(plain, samplerate=8000, channels=1, subtype="ULAW", format="RAW")[0]
    path = write_shortened(tmp_path / "a.sph", values, 8000, kind=kind, shift=shift, block=50)
    np.testing.assert_array_equal(read_audio(path)[0], expected)


@pytest.mark.parametrize("tags", [b"", b"LIST\x0c\0\0\0INFOINAM\0\0\0\0"])
@pytest.mark.parametrize(
    ("riff", "data"),
    [(0, 0), (36, 0), (2**32 - 1, 2**32 - 1), (2**31 - 1, 2**31 - 1), (0x7FFFF024, 0x7FFFF000), (8036, 8000)],
)
def test_wav_with_a_wrong_length(tmp_path, riff, data, tags):
    content = wav_bytes()
    content = b"RIFF" + struct.pack("<I", riff) + content[8:40] + struct.pack("<I", data) + content[44:] + tags
    np.testing.assert_array_equal(channels_of(path := written(tmp_path / "a.wav", content)), STEREO)
    np.testing.assert_array_equal(read_audio(path, 5.0, 5.5, 1)[0], MONO[80_000:88_000])
    assert not inspect_audio(path).is_plain_wav


@pytest.mark.parametrize("extra", [b"cue \4\0\0\0\0\0\0\0", b"TAG" + b"x" * 125, b"ID3\3\0\0\0\0\0\0", bytes(300)])
def test_what_follows_a_wavs_samples_is_not_sound(tmp_path, extra):
    np.testing.assert_array_equal(channels_of(written(tmp_path / "a.wav", wav_bytes() + extra)), STEREO)


@given(SAMPLES, st.sampled_from(["PCM_16", "PCM_24", "PCM_32", "DOUBLE"]), st.sampled_from(["LITTLE", "BIG"]))
def test_any_samples_survive_a_streamed_header(scratch, samples, subtype, order):
    soundfile.write(content := io.BytesIO(), samples / 32768, RATE, subtype, order, "WAV")
    head, _, rest = content.getvalue().partition(b"data")
    written(scratch, head[:4] + b"\xff" * 4 + head[8:] + b"data" + b"\xff" * 4 + rest[4:])
    np.testing.assert_array_equal(channels_of(scratch, samples.shape[1]) * 32768, samples)


def test_flac_that_gives_no_length(files, tmp_path):
    content = files["flac"].read_bytes()
    path = written(tmp_path / "a.flac", content[:22] + bytes(4) + content[26:])
    assert inspect_audio(path) == inspect_audio(files["flac"])


@pytest.mark.parametrize(("scale", "expected"), [(2**15, 1), (2**23, 1), (2**31, 1), (4, 4)])
def test_floats_on_an_integers_scale(tmp_path, scale, expected):
    soundfile.write(path := tmp_path / "a.wav", np.append(MONO / 2**14, MONO) * scale, RATE, "FLOAT")
    np.testing.assert_array_equal(read_audio(path, 0, 1)[0], MONO[:RATE] / 2**14 * expected)


@pytest.mark.parametrize("form", [form for form in FORMS if form not in ("transport stream", "mp3 with no summary")])
@pytest.mark.parametrize("read", [inspect_audio, read_audio])
def test_truncated_files_are_refused(files, tmp_path, form, read):
    content = files[form].read_bytes()
    with pytest.raises(AsrkitError, match=r"cut\.wav: .*truncated"):
        read(written(tmp_path / "cut.wav", content[: len(content) * 2 // 3]))


def test_a_cut_mp3_that_gives_no_length_is_named(files, tmp_path, capsys):
    read_audio(written(tmp_path / "cut.mp3", files["mp3 with no summary"].read_bytes()[:-10]))
    assert "cut.mp3 ends in the middle of a frame" in capsys.readouterr().err


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@settings(max_examples=100)
@given(st.sampled_from(list(FORMS)), st.dictionaries(st.integers(-200, 1100), st.integers(0, 255), max_size=8))
def test_damage_gives_samples_or_a_message(files, scratch, form, changes):
    content = bytearray(files[form].read_bytes())
    for place, value in changes.items():
        content[place] = value
    try:
        facts, samples = inspect_audio(written(scratch, content)), read_audio(scratch)[0]
    except AsrkitError as error:
        assert str(scratch) in str(error)
    else:
        assert len(samples) == facts.samples and np.isfinite(samples).all()


def test_unusable_files_are_named_with_their_cause(tmp_path):
    soundfile.write(tmp_path / "nan.wav", np.insert(MONO, 50_000, np.nan), RATE, "FLOAT")
    soundfile.write(tmp_path / "slow.wav", MONO, 16)
    contents = {"nothing.wav": b"", "header.wav": wav_bytes(PCM[:0]), "two.wav": wav_bytes() * 2, "text.au": b"a" * 999}
    for name, content in contents.items():
        written(tmp_path / name, content)
    causes = {"nan.wav": "NaN", "slow.wav": "16 Hz", "nothing.wav": "empty"}
    assert inspect_audio(tmp_path / "header.wav").samples == 0
    for name, cause in (causes | {"two.wav": "joined", "text.au": "not recognised", "gone.wav": "no such"}).items():
        with pytest.raises(AsrkitError, match=f"{name}: .*{cause}"):
            inspect_audio(tmp_path / name)


def test_channels(files, tmp_path):
    mono = written(tmp_path / "mono.wav", wav_bytes(PCM[:, :1]))
    np.testing.assert_array_equal(read_audio(mono, channel=1)[0], MONO)
    for path, channel in (mono, 2), (files["m4a"], 3), (files["wav"], 0):
        with pytest.raises(AsrkitError, match=f"no channel {channel}"):
            read_audio(path, channel=channel)


def test_silence_is_told_from_a_late_start_and_a_shared_start_from_a_copy(tmp_path):
    def facts(*parts, channel=None):
        return inspect_audio(written(tmp_path / "a.wav", wav_bytes(np.concatenate(parts))), channel)

    quiet = np.zeros((20_000, 2))
    assert facts(quiet).is_silent and facts(quiet + 7).is_silent and facts(PCM * [1, 0], channel=2).is_silent
    assert not facts(quiet, PCM[5000:5010], quiet).is_silent
    assert facts(quiet, PCM, quiet).signature != facts(quiet, PCM[::-1], quiet).signature
    assert facts(PCM, PCM).signature != facts(PCM, PCM[::-1]).signature


@pytest.mark.parametrize("name", ["-", "-i é b.wav", "http:x", "concat:a|b", "a.raw", "caf\udce9", "100%d.jpg"])
@pytest.mark.parametrize("form", ["flac", "alac"])
def test_a_name_is_only_a_name(files, tmp_path, monkeypatch, name, form):
    monkeypatch.chdir(tmp_path)
    np.testing.assert_array_equal(channels_of(written(Path(name), files[form].read_bytes())), STEREO)


@pytest.mark.parametrize("read", [read_audio, media.open_media])
def test_a_playlist_opens_no_file_and_no_address(files, tmp_path, monkeypatch, read):
    monkeypatch.chdir(tmp_path)
    written(Path("other.aac"), files["aac"].read_bytes())
    playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:6\n#EXTINF:6,\n{}other.aac\n#EXT-X-ENDLIST\n"
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        address = f"http://127.0.0.1:{server.getsockname()[1]}/"
        for text in "ffconcat version 1.0\nfile other.aac\n", playlist.format(""), playlist.format(address):
            with pytest.raises(AsrkitError, match="cannot read"):
                read(written(Path("list.m3u8"), text.encode()))
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_mov_that_keeps_its_sound_in_another_file_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    content = bytearray(write_media(Path("other.mov"), STEREO, RATE, "pcm_s16le").read_bytes())
    name = b"other.mov"
    alias = bytes(10) + bytes(28) + bytes(12) + (bytes([len(name)]) + name).ljust(64, b"\0") + bytes(16)
    alias += struct.pack(">hh16xhh", 1, 1, 2, len(name) + 1) + b":" + name + struct.pack(">hh", -1, 0)
    entry = content.rindex(b"dref") + 12
    content[entry : entry + 12] = struct.pack(">I4sI", 12 + len(alias), b"alis", 0) + alias
    for box in b"moov", b"trak", b"mdia", b"minf", b"dinf", b"dref":
        place = content.rindex(box) - 4
        struct.pack_into(">I", content, place, struct.unpack_from(">I", content, place)[0] + len(alias))
    path = written(tmp_path / "reference.mov", content)
    with av.open(str(path), container_options={"enable_drefs": "1"}) as container:  # FFmpeg can follow it
        assert sum(frame.samples for frame in container.decode(audio=0)) == len(PCM)
    with pytest.raises(AsrkitError, match=r"reference\.mov"):
        read_audio(path)


def test_without_pyav_the_message_says_how_to_get_it(files, monkeypatch):
    monkeypatch.setattr(audio, "find_spec", lambda name: None)
    with pytest.raises(AsrkitError, match="pip install av"):
        read_audio(files["m4a"])
