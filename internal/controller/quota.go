package controller

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/maphash"
	"maps"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"

	"github.com/tenantgate/tenantgate/internal/access"
	"github.com/tenantgate/tenantgate/internal/policy"
)

const (
	reservationsAnnotation = "tenantgate.io/reservations"
	// reservationTTL outlasts the 34 s that the API server gives a create.
	reservationTTL = 40 * time.Second
)

// Quota keeps namespace quotas exact across replicas. An admitted namespace does not exist yet, so each one
// is first written into a Lease of its tenant, where two replicas cannot both take the last place.
type Quota struct {
	client    kubernetes.Interface
	namespace string
	// turns spare one replica's requests from conflicting with each other.
	turns [16]sync.Mutex
	seed  maphash.Seed
}

// reservations maps each admitted name to when it lapses, if the namespace never comes.
type reservations map[string]time.Time

// NewQuota keeps its Leases in the namespace.
func NewQuota(client kubernetes.Interface, namespace string) *Quota {
	return &Quota{client: client, namespace: namespace, seed: maphash.MakeSeed()}
}

// Reserve takes a place for a new namespace, or refuses with 403.
func (q *Quota) Reserve(ctx context.Context, tenant *access.Tenant, name string, dryRun bool) error {
	return q.update(ctx, tenant, func(existing sets.Set[string], reserved reservations) error {
		if err := policy.ValidateQuota(tenant, name, len(existing.Union(sets.KeySet(reserved)).Delete(name))); err != nil {
			return err
		}
		if !dryRun {
			reserved[name] = time.Now().Add(reservationTTL)
		}
		return nil
	})
}

// settle drops the reservations that have become namespaces, so that deleting one frees its place at once.
func (q *Quota) settle(ctx context.Context, tenant *access.Tenant) error {
	return q.update(ctx, tenant, func(sets.Set[string], reservations) error { return nil })
}

func (q *Quota) update(ctx context.Context, tenant *access.Tenant, change func(sets.Set[string], reservations) error) error {
	if tenant.Spec.NamespaceOptions.Quota == nil {
		return nil
	}
	turn := &q.turns[maphash.String(q.seed, tenant.Name)%uint64(len(q.turns))]
	turn.Lock()
	defer turn.Unlock()
	for {
		// The Lease comes first: a reservation that is gone from it is then sure to be in the list.
		lease, stored, err := q.read(ctx, tenant)
		existing := sets.New[string]()
		if err == nil {
			existing, err = q.existing(ctx, tenant)
		}
		if err != nil {
			return fmt.Errorf("cannot count the namespaces of %s: %s", tenant, err.Error())
		}
		reserved := maps.Clone(stored)
		maps.DeleteFunc(reserved, func(name string, lapses time.Time) bool { return existing.Has(name) || time.Now().After(lapses) })
		if err := change(existing, reserved); err != nil || maps.Equal(reserved, stored) {
			return err
		}
		if err = q.write(ctx, lease, reserved); err == nil {
			return nil
		} else if !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("cannot reserve a namespace for %s: %s", tenant, err.Error())
		}
	}
}

func (q *Quota) read(ctx context.Context, tenant *access.Tenant) (*coordinationv1.Lease, reservations, error) {
	name, stored := "quota-"+tenant.Name, reservations{}
	lease, err := q.client.CoordinationV1().Leases(q.namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		lease, err = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: name}}, nil
	}
	if err != nil {
		return nil, nil, err
	}
	lease.OwnerReferences = []metav1.OwnerReference{policy.OwnedBy(tenant)}
	if text, ok := lease.Annotations[reservationsAnnotation]; ok {
		err = json.Unmarshal([]byte(text), &stored)
	}
	return lease, stored, err
}

func (q *Quota) existing(ctx context.Context, tenant *access.Tenant) (sets.Set[string], error) {
	namespaces, err := LiveNamespaces{q.client}.of(ctx, tenant.Name)
	names := sets.New[string]()
	for _, namespace := range namespaces {
		names.Insert(namespace.Name)
	}
	return names, err
}

func (q *Quota) write(ctx context.Context, lease *coordinationv1.Lease, reserved reservations) error {
	text, err := json.Marshal(reserved)
	if err != nil {
		return err
	}
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, reservationsAnnotation, string(text))
	leases := q.client.CoordinationV1().Leases(q.namespace)
	if lease.ResourceVersion == "" {
		_, err = leases.Create(ctx, lease, metav1.CreateOptions{})
	} else {
		_, err = leases.Update(ctx, lease, metav1.UpdateOptions{})
	}
	return err
}
