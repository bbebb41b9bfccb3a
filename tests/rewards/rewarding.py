"""Tiny reward trainers, ours and TRL's, under SGD without clipping and with pairs in order."""

from datasets import Dataset
from trl import RewardConfig, RewardTrainer

import farm_hf

from ..tiny import make_classifier, make_tokenizer

SETTINGS = {
    "per_device_train_batch_size": 24,
    "optim": "sgd",
    "learning_rate": 0.1,
    "lr_scheduler_type": "constant",
    "max_grad_norm": 0,
    "num_train_epochs": 1,
    "train_sampling_strategy": "sequential",
    "save_strategy": "no",
    "logging_steps": 1,
    "report_to": "none",
    "disable_tqdm": True,
    "use_cpu": True,
    "bf16": False,
    "eos_token": "[SEP]",
}


def make_reward_model(kind="llama", **options):
    return make_classifier(kind, num_labels=1, **options).double()


def reward_trainer(folder, pairs, model=None, given=None, stock=False, **options):
    if stock:
        trainer, args = RewardTrainer, RewardConfig(str(folder), **SETTINGS | options)
    else:
        settings = SETTINGS | {"protected_columns": ["gender"]} | options
        trainer, args = farm_hf.FaRMRewardTrainer, farm_hf.FaRMRewardConfig(str(folder), **settings)
    pairs = Dataset.from_list(pairs) if isinstance(pairs, list) else pairs
    given = {"train_dataset": pairs, "processing_class": make_tokenizer()} | (given or {})
    return trainer(make_reward_model() if model is None else model, args, **given)


def trained_on(folder, pairs, *rest, **options):
    trainer = reward_trainer(folder, pairs, *rest, **options)
    trainer.train()
    return trainer
