"""Other ways to run a published CTC model on the CPU. Each takes waveforms at 16 kHz and returns their texts."""

import json
import warnings

import torch
import transformers

THREADS = torch.get_num_threads()


class _Logits(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, inputs):
        return self.model(inputs).logits


def _load(name, dtype=torch.float32):
    model = transformers.AutoModelForCTC.from_pretrained(name, dtype=dtype).eval()
    return model, transformers.AutoProcessor.from_pretrained(name)


def _inputs(processor, waveforms):
    return processor.feature_extractor(waveforms, sampling_rate=16000, return_tensors="pt", padding=True)


def with_transformers(name, dtype):
    """Parakeet runs in sorted batches. Padding changes wav2vec2-base's transcripts, so it runs singly."""
    model, processor = _load(name, dtype)
    is_parakeet = model.config.model_type == "parakeet_ctc"

    @torch.inference_mode()
    def transcribe(waveforms):
        order, texts = sorted(range(len(waveforms)), key=lambda index: len(waveforms[index])), {}
        size = 16 if is_parakeet else 1
        for batch in (order[first : first + size] for first in range(0, len(order), size)):
            inputs = _inputs(processor, [waveforms[index] for index in batch]).to(dtype)
            labels = model.generate(**inputs) if is_parakeet else model(**inputs).logits.argmax(dim=2)
            texts |= zip(batch, processor.batch_decode(labels), strict=True)
        return [texts[index] for index in range(len(waveforms))]

    return transcribe


def exported(name, directory):
    """The model as an ONNX file, for one utterance of any length."""
    path = directory / "float32.onnx"
    if not path.exists():
        directory.mkdir(parents=True, exist_ok=True)
        model, processor = _load(name)
        example = _inputs(processor, [torch.randn(48000).numpy()])[model.main_input_name]
        with warnings.catch_warnings(action="ignore"):
            axes = {"input_names": ["inputs"], "dynamic_axes": {"inputs": {1: "time"}}}
            torch.onnx.export(_Logits(model).eval(), (example,), str(path), dynamo=False, **axes)
    return path


def _singly(name, run_all):
    processor = transformers.AutoProcessor.from_pretrained(name)
    key = processor.feature_extractor.model_input_names[0]

    def transcribe(waveforms):
        logits = run_all([_inputs(processor, [samples])[key].numpy() for samples in waveforms])
        return [processor.batch_decode(scores.argmax(axis=2))[0] for scores in logits]

    return transcribe


def export_for_onnx_runtime(directory, name):
    """All that onnx_peer.py needs."""
    exported(name, directory)
    processor, config = transformers.AutoProcessor.from_pretrained(name), transformers.AutoConfig.from_pretrained(name)
    about = {
        "tokens": processor.tokenizer.convert_ids_to_tokens(range(config.vocab_size)),
        "blank": config.pad_token_id,
        "filters": getattr(processor.feature_extractor, "mel_filters", torch.empty(0)).tolist(),
    }
    (directory / "about.json").write_text(json.dumps(about))


def with_onnx_runtime(name, directory):
    from onnx_peer import transcriber

    export_for_onnx_runtime(directory, name)
    return transcriber(directory)


def with_openvino(name, directory):
    """In its own choice of precision, with a stream for each core."""
    import openvino

    settings = {"PERFORMANCE_HINT": "THROUGHPUT", "NUM_STREAMS": str(THREADS)}
    queue = openvino.AsyncInferQueue(openvino.Core().compile_model(exported(name, directory), "CPU", settings))

    def run_all(inputs):
        logits = {}
        queue.set_callback(lambda request, index: logits.update({index: request.get_output_tensor().data.copy()}))
        for index, one in enumerate(inputs):
            queue.start_async({0: one}, index)
        queue.wait_all()
        return [logits[index] for index in range(len(inputs))]

    return _singly(name, run_all)
