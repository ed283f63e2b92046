"""A model that was trained without farshore, for the walk-throughs."""

import pandas as pd
from sklearn.ensemble import RandomForestClassifier

table = pd.read_csv("pumps.csv").query("domain == 'north'")
model = RandomForestClassifier(50, random_state=0).fit(table.drop(columns=["label", "domain"]), table["label"])
