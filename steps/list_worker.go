package steps

func workerSteps() []step {
	return []step{certificatesStep(), servingCertificateStep(), kubeconfigStep(), kubeletConfigStep(), kubeletStep()}
}
