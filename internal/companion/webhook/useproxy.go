package webhook

import (
	"context"
	"fmt"
	"net"
	"slices"

	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/tenantgate/tenantgate/internal/apis"
	"github.com/tenantgate/tenantgate/internal/companion/informer"
)

// This file sends the pods of a ServiceAccount with the label tenantgate.io/use-proxy through the proxy.

// PodsProxy is where pods reach the proxy.
type PodsProxy struct {
	Host, Port string
	// Accounts has the ServiceAccounts whose pods use the proxy, and must be run.
	Accounts *informer.Cache
}

// NewPodsProxy returns a PodsProxy for the proxy's address. Its cache of ServiceAccounts is not running yet.
func NewPodsProxy(client kubernetes.Interface, address string) (*PodsProxy, error) {
	newInformer := func() cache.SharedIndexInformer {
		labelled := func(options *metav1.ListOptions) { options.LabelSelector = apis.UseProxyLabel + "=true" }
		accounts := coreinformers.NewFilteredServiceAccountInformer(client, metav1.NamespaceAll, 0,
			cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc}, labelled)
		// This fails only on an informer that has been started.
		_ = accounts.SetTransform(func(object any) (any, error) {
			if account, ok := object.(*corev1.ServiceAccount); ok {
				return &metav1.ObjectMeta{
					Namespace: account.Namespace, Name: account.Name, ResourceVersion: account.ResourceVersion,
				}, nil
			}
			return object, nil
		})
		return accounts
	}
	host, port, err := net.SplitHostPort(address)
	return &PodsProxy{host, port, &informer.Cache{Resource: "serviceaccounts", New: newInformer}}, err
}

// maxProxyAccounts is how many ServiceAccounts of one namespace may have the label.
const maxProxyAccounts = 50

// account refuses to label one more ServiceAccount in a namespace that is at the limit.
func (s *server) account(_ context.Context, r *review) error {
	refuse := func(format string, arguments ...any) error {
		return apierrors.NewForbidden(corev1.Resource("serviceaccounts"), r.Name, fmt.Errorf(format, arguments...))
	}
	if s.Proxy == nil {
		return refuse("the proxy has no certificate for pods. Leave out the label %s, or ask an administrator to set proxy.addressForPods",
			apis.UseProxyLabel)
	}
	accounts, err := s.Proxy.Accounts.Objects()
	if err != nil {
		return err
	}
	if labelled, _ := accounts.IndexKeys(cache.NamespaceIndex, r.Namespace); len(labelled) >= maxProxyAccounts {
		return refuse("%d ServiceAccounts of a namespace may have the label %s. Take it off another", maxProxyAccounts,
			apis.UseProxyLabel)
	}
	return nil
}

// usesProxy may be wrong while the cache is behind. The chart's policy then refuses the pod.
func (s *server) usesProxy(namespace, account string) bool {
	if s.Proxy == nil {
		return false
	}
	accounts, err := s.Proxy.Accounts.Objects()
	if err != nil {
		return false
	}
	_, labelled, _ := accounts.GetByKey(namespace + "/" + account)
	return labelled
}

// clusterCAName is the ConfigMap in which Kubernetes gives every namespace the API server's CA.
const clusterCAName = "kube-root-ca.crt"

// patchFor returns the patch that points a pod's in-cluster configuration at the proxy. Clients take the address from
// two variables, and the CA from the volume that has their token. A variable that a container sets itself stays.
func (p *PodsProxy) patchFor(pod *corev1.PodSpec) (patch []jsonpatch.Operation) {
	address := []corev1.EnvVar{
		{Name: "KUBERNETES_SERVICE_HOST", Value: p.Host},
		{Name: "KUBERNETES_SERVICE_PORT", Value: p.Port},
	}
	addVariables := func(field string, containers []corev1.Container) {
		for i, container := range containers {
			path := fmt.Sprintf("/spec/%s/%d/env", field, i)
			if len(container.Env) == 0 {
				patch = append(patch, jsonpatch.NewOperation("add", path, address))
				continue
			}
			for _, variable := range address {
				if !slices.ContainsFunc(container.Env, func(own corev1.EnvVar) bool { return own.Name == variable.Name }) {
					// The variable comes first, since a later one may refer to it.
					patch = append(patch, jsonpatch.NewOperation("add", path+"/0", variable))
				}
			}
		}
	}
	addVariables("initContainers", pod.InitContainers)
	addVariables("containers", pod.Containers)
	for i, volume := range pod.Volumes {
		if volume.Projected == nil {
			continue
		}
		for j, source := range volume.Projected.Sources {
			if source.ConfigMap != nil && source.ConfigMap.Name == clusterCAName {
				path := fmt.Sprintf("/spec/volumes/%d/projected/sources/%d/configMap/name", i, j)
				patch = append(patch, jsonpatch.NewOperation("replace", path, apis.ProxyCAName))
			}
		}
	}
	return patch
}
