// Package pool is what the nodes of a pool share in the cluster, and how an operator sees and steers them.
//
// Each fact is a Lease that exists while it is true: POOL.slot-N for a node that is changing, POOL.halt-CHANGE
// for a change that failed, and POOL.pause. So the API server's refusal of a second object of one name is the lock.
package pool

import (
	"context"
	_ "embed" // for Manifests
	"net/http"
	"net/url"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"azure-node-agent/agent/cluster/kubeapi"
)

// Manifests are the namespace of the Leases, and the nodes' grant.
//
//go:embed manifests.yaml
var Manifests string

const (
	leases           = "/apis/coordination.k8s.io/v1/namespaces/azure-node-agent/leases"
	labelPool        = "azure-node-agent/pool"
	annotationChange = "azure-node-agent/change"
	annotationEdit   = "azure-node-agent/edit"
	annotationReason = "azure-node-agent/reason"

	kindSlot  = "slot-"
	kindHalt  = "halt-"
	kindPause = "pause"
)

type lease struct {
	metav1.TypeMeta
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Holder  string           `json:"holderIdentity,omitempty"`
		Seconds int32            `json:"leaseDurationSeconds,omitempty"`
		Renewed metav1.MicroTime `json:"renewTime,omitzero"`
	} `json:"spec"`
}

func newLease(pool, kind string) lease {
	return lease{
		TypeMeta: metav1.TypeMeta{APIVersion: "coordination.k8s.io/v1", Kind: "Lease"},
		Metadata: metav1.ObjectMeta{Name: pool + "." + kind, Labels: map[string]string{labelPool: pool}},
	}
}

func (l lease) name() string { return l.Metadata.Name }

func (l lease) edit() string { return l.Metadata.Annotations[annotationEdit] }

func (l lease) path() string { return leases + "/" + url.PathEscape(l.name()) }

func (l lease) duration() time.Duration { return time.Duration(l.Spec.Seconds) * time.Second }

// ensure leaves a Lease of that name as it is.
func (l lease) ensure(ctx context.Context, client *kubeapi.Client) error {
	if err := client.Create(ctx, leases, l, nil); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return nil
}

// remove fails with a conflict if another Lease has taken the name since.
func (l lease) remove(ctx context.Context, client *kubeapi.Client) error {
	only := metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(l.Metadata.UID))}
	err := client.Do(ctx, kubeapi.Request{Method: http.MethodDelete, Path: l.path(), Body: only}, nil)
	if kubeapi.IsNotFound(err) {
		return nil
	}
	return err
}

// selectorOf gives every pool's Leases for no name.
func selectorOf(pool string) string {
	if pool == "" {
		return labelPool
	}
	return labelPool + "=" + pool
}
