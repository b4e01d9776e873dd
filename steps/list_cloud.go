package steps

func cloudSteps() []step {
	return []step{
		trustedCAsStep(),
		proxyStep(),
		azureJSONStep(),
		acrStep(),
		cloudSecretStep(),
	}
}
