"""LoRA on a stock classifier, whose encoder is narrowed as it is without LoRA.

python examples/lora.py MODEL DATA.csv OUTPUT    (columns: text, label, gender)
"""

import sys

from datasets import Dataset
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from farm_hf import FaRMTrainer, FaRMTrainingArguments

name, data, output = sys.argv[1:]
tokenizer = AutoTokenizer.from_pretrained(name)
rows = Dataset.from_csv(data).map(lambda row: tokenizer(row["text"], truncation=True))
rows = rows.train_test_split(0.3, seed=0)

model = get_peft_model(
    AutoModelForSequenceClassification.from_pretrained(name), LoraConfig(task_type="SEQ_CLS")
)
args = FaRMTrainingArguments(
    output, protected_columns=["gender"], per_device_train_batch_size=64, learning_rate=5e-4
)
trainer = FaRMTrainer(model, args, train_dataset=rows["train"], processing_class=tokenizer)
trainer.train()
print(trainer.audit(rows["test"]))
trainer.save_model()  # the adapter, with the narrowed layers
