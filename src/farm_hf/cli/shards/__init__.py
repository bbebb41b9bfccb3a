"""`apply` on a folder of shards, which several processes share and a later run resumes."""
