package controller

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"

	"github.com/tenantgate/tenantgate/internal/access"
)

// LiveNamespaces asks the API server, for the decisions that a cache which is behind would get wrong.
type LiveNamespaces struct{ Client kubernetes.Interface }

// Exists reports whether a namespace is known to exist now.
func (l LiveNamespaces) Exists(ctx context.Context, name string) bool {
	_, err := l.Client.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
	return err == nil
}

// Dependent returns a namespace of a Tenant that the garbage collector would delete with it, or "".
func (l LiveNamespaces) Dependent(ctx context.Context, tenant metav1.Object) (string, error) {
	namespaces, err := l.of(ctx, tenant.GetName())
	if err != nil {
		return "", fmt.Errorf("cannot list the tenant's namespaces: %s", err.Error())
	}
	for _, namespace := range namespaces {
		if slices.ContainsFunc(namespace.OwnerReferences, func(r metav1.OwnerReference) bool { return r.UID == tenant.GetUID() }) {
			return namespace.Name, nil
		}
	}
	return "", nil
}

func (l LiveNamespaces) of(ctx context.Context, tenant string) ([]corev1.Namespace, error) {
	selector, err := labels.ValidatedSelectorFromSet(labels.Set{access.TenantLabel: tenant})
	if err != nil {
		return nil, nil //nolint:nilerr // No namespace can have this name as a label.
	}
	list, err := l.Client.CoreV1().Namespaces().List(ctx, metav1.ListOptions{LabelSelector: selector.String()})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}
