"""Hugging Face's Trainer on GPT-2, with mixed precision. Usage: gpt2_trainer.py BATCH"""

import sys

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

tokens = torch.randint(50257, (256, 1024))
trainer = Trainer(
    model=GPT2LMHeadModel(GPT2Config()),
    args=TrainingArguments(
        "checkpoints", per_device_train_batch_size=int(sys.argv[1]), max_steps=2, fp16=True
    ),
    train_dataset=[{"input_ids": row, "labels": row} for row in tokens],
)
trainer.train()
