package cloudconfig

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"

	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"golang.org/x/crypto/pkcs12"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/secret"
)

const certAdvice = "give PEM with the certificate and one unencrypted RSA key, and no " + KeyCertPassword +
	"; or PKCS#12 from `openssl pkcs12 -export -keypbe PBE-SHA1-3DES -certpbe PBE-SHA1-3DES -macalg sha1`"

// ParseClientCert returns the file for aadClientCertPath, from PEM, PKCS#12 or base64 of either.
func ParseClientCert(content []byte) ([]byte, error) {
	if archive := config.PKCS12(content); archive != nil {
		secret.New(base64.StdEncoding.EncodeToString(archive))
		return archive, nil
	}
	text, err := config.Resolver{}.PEM(context.Background(), config.Literal(string(content)))
	if err != nil {
		return nil, errors.New("is not PKCS#12, whole PEM or base64 of either; " + certAdvice)
	}
	return text, nil
}

// CheckClientCert reads the file as the provider will. A failure is not fatal if the provider signs in another
// way, or if only the password is missing, which the cluster's Secret may add.
func (d Document) CheckClientCert(content []byte) (fatal bool, _ error) {
	password := d.Text(KeyCertPassword)
	_, _, err := azidentity.ParseCertificates(content, []byte(password))
	switch {
	case err == nil:
		return false, nil
	case errors.Is(err, pkcs12.ErrIncorrectPassword):
		return password != "" && !d.prefersOtherSignIn(), errors.New(KeyCertPassword + " does not open it")
	case password != "" && config.PKCS12(content) == nil:
		err = errors.New("with a password it takes the file for PKCS#12")
	}
	return !d.prefersOtherSignIn(), fmt.Errorf("the cloud provider cannot read it (%w); %s", err, certAdvice)
}

// SignsInToRegistry reports whether the registry credential provider, which reads no certificate, can.
func (d Document) SignsInToRegistry() bool {
	return d.IsTrue(KeyManagedIdentity) || d.Text(KeyClientSecret) != ""
}

// prefersOtherSignIn reports whether the provider has a way that it takes before a certificate.
func (d Document) prefersOtherSignIn() bool {
	return d.SignsInToRegistry() || d.IsTrue(KeyWorkloadIdentity)
}

// SignsIn reports whether the provider has any way to.
func (d Document) SignsIn() bool {
	return d.prefersOtherSignIn() || d.Text(KeyCertPath) != "" || d.Text("aadMSIDataPlaneIdentityPath") != ""
}
