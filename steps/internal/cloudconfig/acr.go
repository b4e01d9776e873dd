package cloudconfig

import (
	"cmp"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubeletv1 "k8s.io/kubelet/config/v1"
	"sigs.k8s.io/yaml"
)

// CredentialProviderConfig returns the file that makes kubelet ask the program, by its name in
// the providers' folder, about images in Azure Container Registry.
func CredentialProviderConfig(program, cloudConfigPath string, stack Environment) ([]byte, error) {
	images := []string{"*.azurecr.io", "*.azurecr.cn", "*.azurecr.de", "*.azurecr.us"}
	if stack.RegistrySuffix != "" || stack.StorageSuffix != "" {
		images = append(images, "*."+strings.TrimLeft(cmp.Or(stack.RegistrySuffix, "azsacr."+stack.StorageSuffix), "*."))
	}
	return yaml.Marshal(kubeletv1.CredentialProviderConfig{
		TypeMeta: metav1.TypeMeta{APIVersion: kubeletv1.SchemeGroupVersion.String(), Kind: "CredentialProviderConfig"},
		Providers: []kubeletv1.CredentialProvider{{
			Name:                 program,
			APIVersion:           "credentialprovider.kubelet.k8s.io/v1",
			MatchImages:          images,
			DefaultCacheDuration: &metav1.Duration{Duration: 10 * time.Minute},
			Args:                 []string{cloudConfigPath},
		}},
	})
}
