package host

// KubeadmCA is where kubeadm puts the cluster's CA, and where add-ons look for it.
func (l Layout) KubeadmCA() string { return l.OnSystemDrive("/etc/kubernetes/pki/ca.crt") }

// KubeadmKubeconfig is the same for kubelet's kubeconfig.
func (l Layout) KubeadmKubeconfig() string { return l.OnSystemDrive("/etc/kubernetes/kubelet.conf") }

// OnSystemDrive cleans a path, and on Windows gives it the drive that kubeadm's paths lack.
func (l Layout) OnSystemDrive(path string) string {
	if l.OS == Windows && !l.IsAbs(path) {
		path = "C:" + path
	}
	return l.Join(path)
}
