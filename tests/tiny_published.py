"""Small random models, written by transformers, which is then the reference for their outputs."""

import json

import safetensors.torch
import tokenizers
import torch
import transformers

LETTERS = ["<pad>", "<s>", "</s>", "<unk>", "|", "A", "B", "É", "'"]
FRENCH = ["<s>", "<pad>", "</s>", "<unk>", "|", "a", "b", "é", "è", "ç", "œ"]
SIZES = {"hidden_size": 96, "intermediate_size": 128, "num_attention_heads": 4, "num_hidden_layers": 3}
CONVOLUTIONS = {"conv_dim": [64] * 7, "num_conv_pos_embeddings": 16, "num_conv_pos_embedding_groups": 4}
LARGE = {"do_stable_layer_norm": True, "feat_extract_norm": "layer", "conv_bias": True}
VARIANTS = {
    "wav2vec2": ("wav2vec2", {}),
    "xls-r": ("wav2vec2", LARGE | {"num_conv_pos_embeddings": 15}),
    "mms": ("wav2vec2", LARGE | {"adapter_attn_dim": 8}),
    "hubert": ("hubert", {"feat_proj_layer_norm": False}),
    "wavlm": ("wavlm", {"num_buckets": 16, "max_bucket_distance": 30}),
    "wavlm-large": ("wavlm", LARGE),
    "unispeech": ("unispeech", {}),
    "unispeech-sat": ("unispeech-sat", LARGE),
    "parakeet": ("parakeet_ctc", {}),
}


def _randomise(model):
    """transformers starts biases at zero and norms at one, which would hide a tensor that is ignored."""
    for name, tensor in model.state_dict().items():
        if tensor.is_floating_point():
            is_matrix = tensor.dim() > 1 and not name.endswith(("original0", "const", "bias_u", "bias_v"))
            tensor.normal_(0, tensor[0].numel() ** -0.5 if is_matrix else 0.2)
            if name.endswith(("running_var", "original0")) or (tensor.dim() == 1 and name.endswith("weight")):
                tensor.abs_().add_(0.8)
    return model.eval()


def _write_parakeet(directory):
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(unk_token="<unk>"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=9, special_tokens=["<unk>"], show_progress=False)
    tokenizer.train_from_iterator(["ab béa é ba ab ab"], trainer)
    tokenizer.add_special_tokens(["<pad>"])
    size = tokenizer.get_vocab_size()
    encoder = SIZES | {"num_key_value_heads": 4, "subsampling_conv_channels": 16}
    config = transformers.ParakeetCTCConfig(encoder_config=encoder, vocab_size=size, pad_token_id=size - 1)
    _randomise(transformers.ParakeetForCTC(config)).save_pretrained(directory)
    tokenizer.save(str(directory / "tokenizer.json"))
    transformers.ParakeetFeatureExtractor().save_pretrained(directory)


def _add_french(directory, model):
    adapter = {name: torch.randn_like(tensor) / 5 for name, tensor in model.state_dict().items() if "adapter" in name}
    adapter |= {"lm_head.weight": torch.randn(len(FRENCH), 96) / 10, "lm_head.bias": torch.randn(len(FRENCH))}
    safetensors.torch.save_file(adapter, directory / "adapter.fra.safetensors")
    vocabularies = {"eng": LETTERS, "fra": FRENCH}
    ids = {language: {token: n for n, token in enumerate(tokens)} for language, tokens in vocabularies.items()}
    (directory / "vocab.json").write_text(json.dumps(ids))
    (directory / "tokenizer_config.json").write_text('{"target_lang": "eng"}')


def write_published(directory, variant="wav2vec2", **saving):
    torch.manual_seed(1)
    kind, settings = VARIANTS[variant]
    if kind == "parakeet_ctc":
        _write_parakeet(directory)
        return directory
    config = transformers.AutoConfig.for_model(kind, vocab_size=len(LETTERS), **SIZES | CONVOLUTIONS | settings)
    model = _randomise(transformers.AutoModelForCTC.from_config(config))
    model.save_pretrained(directory, **saving)
    transformers.Wav2Vec2FeatureExtractor(do_normalize=variant != "hubert").save_pretrained(directory)
    (directory / "vocab.json").write_text(json.dumps({token: n for n, token in enumerate(LETTERS)}))
    if variant == "mms":
        _add_french(directory, model)
    return directory


@torch.inference_mode()
def reference_outputs(directory, samples, language=None):
    """The log-probabilities of one waveform, and every layer's output."""
    model = transformers.AutoModelForCTC.from_pretrained(directory, dtype=torch.float32).eval()
    if language:
        model.load_adapter(language)
    extractor = transformers.AutoFeatureExtractor.from_pretrained(directory)
    inputs = extractor(samples, sampling_rate=16000, return_tensors="pt")
    outputs = model(**inputs, output_hidden_states=True)
    frames = -(-inputs["attention_mask"].sum() // 8) if "input_features" in inputs else None
    return outputs.logits[0, :frames].log_softmax(1).numpy(), [
        layer[0, :frames] for layer in outputs.hidden_states or ()
    ]
