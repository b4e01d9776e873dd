package discovery

import (
	"cmp"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sirupsen/logrus"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"azure-node-agent/agent/cluster/kubeapi"
	"azure-node-agent/agent/retry"
)

const signingRequestsPath = "/apis/certificates.k8s.io/v1/certificatesigningrequests"

// signingRequest is the part of a CertificateSigningRequest that a node writes or reads.
type signingRequest struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Name         string `json:"name,omitempty"`
		GenerateName string `json:"generateName"`
	} `json:"metadata"`
	Spec struct {
		Request    []byte   `json:"request"`
		SignerName string   `json:"signerName"`
		Usages     []string `json:"usages"`
	} `json:"spec"`
	Status struct {
		Certificate []byte
		Conditions  []struct{ Type, Reason string }
	} `json:"status,omitzero"`
}

// CheckApproval returns nil if kube-controller-manager would approve this user's request, by that program's own test.
func (s *Session) CheckApproval(ctx context.Context) error {
	allowed, err := s.mayRequest(ctx, "nodeclient")
	if err == nil && (allowed == nil || !*allowed) {
		return fmt.Errorf("the requests of %s are not approved automatically", s.user)
	}
	return err
}

// NodeCertificate makes the request that kubelet would, and waits for the answer. It returns certificate and key.
func (s *Session) NodeCertificate(ctx context.Context, log logrus.FieldLogger, nodeName string) ([]byte, error) {
	key, request, err := newSigningRequest(nodeName)
	if err != nil {
		return nil, err
	}
	create := func(ctx context.Context) error { return s.client.Create(ctx, signingRequestsPath, request, &request) }
	if err := kubeapi.Retry(ctx, log, create); err != nil {
		return nil, err
	}
	var certificate []byte
	err = kubeapi.Retry(ctx, log, func(ctx context.Context) (err error) {
		certificate, err = s.awaitIssue(ctx, request.Metadata.Name)
		return err
	})
	if err != nil && retry.Ended(ctx) {
		err = errors.New("it was not issued in time")
	}
	issued := Identity{PEM: slices.Concat(certificate, []byte("\n"), key)}
	if err = cmp.Or(err, issued.Check(nodeName, time.Now())); err != nil {
		return nil, fmt.Errorf("the request %s gave no certificate: %w", request.Metadata.Name, err)
	}
	return issued.PEM, nil
}

func newSigningRequest(nodeName string) (keyPEM []byte, request signingRequest, _ error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, request, err
	}
	request.APIVersion, request.Kind = "certificates.k8s.io/v1", "CertificateSigningRequest"
	request.Metadata.GenerateName = "csr-"
	request.Spec.SignerName = "kubernetes.io/kube-apiserver-client-kubelet"
	// Every version approves this list, and older ones no other, whatever the kind of key.
	request.Spec.Usages = []string{"digital signature", "key encipherment", "client auth"}
	subject := &pkix.Name{CommonName: nodeUserPrefix + nodeName, Organization: []string{"system:nodes"}}
	if request.Spec.Request, err = certutil.MakeCSR(key, subject, nil, nil); err != nil {
		return nil, request, err
	}
	keyPEM, err = keyutil.MarshalPrivateKeyToPEM(key)
	return keyPEM, request, err
}

func (s *Session) awaitIssue(ctx context.Context, name string) (certificate []byte, refusal error) {
	err := kubeapi.Watch(ctx, s.client, signingRequestsPath, name, func(now signingRequest, deleted bool) bool {
		if deleted {
			refusal = errors.New("it was deleted")
		}
		for _, condition := range now.Status.Conditions {
			if condition.Type == "Denied" || condition.Type == "Failed" {
				refusal = fmt.Errorf("it is marked %s, for the reason %q", condition.Type, condition.Reason)
			}
		}
		certificate = now.Status.Certificate
		return refusal != nil || certificate != nil
	})
	return certificate, cmp.Or(err, refusal)
}
