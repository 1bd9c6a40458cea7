"""The public faces: the Prior, the scikit-learn estimators, and what takes or makes them."""
