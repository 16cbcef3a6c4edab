"""From a curve's nights to the model's parameters, their errors and the model's own peaks."""
