package steps

func cloudSteps() []step { return []step{azureJSONStep()} }
