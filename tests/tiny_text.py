"""Random text encoders with a handful of words, saved as Hugging Face folders."""

import torch

WORDS = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", "query", ":", "good", "bad", "film", "book", *"abcdef"]
_BERT = {"hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 16, "max_position_embeddings": 34}
SIZES = {
    "bert": {**_BERT, "num_hidden_layers": 6},
    "roberta": {**_BERT, "num_hidden_layers": 2},
    "xlm-roberta": {**_BERT, "num_hidden_layers": 2},
    "camembert": {**_BERT, "num_hidden_layers": 1},
    "electra": {**_BERT, "num_hidden_layers": 2, "embedding_size": 8},
    "distilbert": {"dim": 16, "n_heads": 2, "hidden_dim": 16, "n_layers": 3, "max_position_embeddings": 34},
    "mpnet": {**_BERT, "num_hidden_layers": 2},
    "albert": {**_BERT, "num_hidden_layers": 2, "embedding_size": 8},
    "gpt2": {"n_embd": 16, "n_head": 2, "n_layer": 1, "n_positions": 34},
    "t5": {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_heads": 2, "num_layers": 1},
}


def tiny_encoder(kind="bert"):
    from transformers import AutoConfig, AutoModel

    torch.manual_seed(0)
    config = AutoConfig.for_model(kind, vocab_size=len(WORDS), pad_token_id=1, initializer_range=0.3, **SIZES[kind])
    return AutoModel.from_config(config).eval()


def save_encoder(folder, kind="bert", special=True):
    from tokenizers import Tokenizer, models, pre_tokenizers, processors
    from transformers import PreTrainedTokenizerFast

    tokenizer = Tokenizer(models.WordLevel({word: number for number, word in enumerate(WORDS)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    if special:
        tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 0))
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="[PAD]").save_pretrained(folder)
    tiny_encoder(kind).save_pretrained(folder)
    return folder
