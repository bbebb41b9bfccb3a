"""`balanced_gap` beside a retrieval loss in `SentenceTransformerTrainer`.

python examples/sentence_transformer_loss.py MODEL PAIRS.csv OUTPUT    (query, text, gender)
"""

import sys

import pandas as pd
from datasets import Dataset
from sentence_transformers import (
    SentenceTransformer,
    SentenceTransformerTrainer,
    SentenceTransformerTrainingArguments,
)
from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss

from farm_hf import balanced_gap


class FairRankingLoss(MultipleNegativesRankingLoss):
    """Each query should find its text, and the texts' vectors should be alike across groups."""

    def forward(self, sentence_features, labels):
        queries, texts = (self.model(part)["sentence_embedding"] for part in sentence_features)
        ranking = self.compute_loss_from_embeddings([queries, texts], None)
        return {"ranking": ranking, "gap": 2.5 * balanced_gap(texts, labels)}


name, data, output = sys.argv[1:]
table = pd.read_csv(data)
# The trainer hands the loss the column called "label", so the group's code goes there.
pairs = Dataset.from_pandas(table[["query", "text"]].assign(label=pd.factorize(table.gender)[0]))

model = SentenceTransformer(name)
args = SentenceTransformerTrainingArguments(
    output, per_device_train_batch_size=64, save_strategy="no"
)
SentenceTransformerTrainer(model, args, train_dataset=pairs, loss=FairRankingLoss(model)).train()
model.save_pretrained(output)
