package authn

import (
	"crypto/x509"
	"errors"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	x509request "k8s.io/apiserver/pkg/authentication/request/x509"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/cert"
)

// clusterCA follows the client CA that the API server publishes. Unlike the library's controller it says
// when it has looked, which readiness needs, and accepts a cluster that has none.
type clusterCA struct {
	informer cache.Controller
	roots    atomic.Pointer[x509.CertPool]
}

func newClusterCA(client kubernetes.Interface) *clusterCA {
	ca := &clusterCA{}
	load := func(object any) {
		if configMap, ok := object.(*corev1.ConfigMap); ok {
			roots, _ := cert.NewPoolFromBytes([]byte(configMap.Data["client-ca-file"]))
			ca.roots.Store(roots)
		}
	}
	_, ca.informer = cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(client.CoreV1().RESTClient(), "configmaps", metav1.NamespaceSystem,
			fields.OneTermEqualSelector("metadata.name", "extension-apiserver-authentication")),
		ObjectType: &corev1.ConfigMap{},
		Handler:    cache.ResourceEventHandlerFuncs{AddFunc: load, UpdateFunc: func(_, object any) { load(object) }},
	})
	return ca
}

// ready fails until the CA, or its absence, is known.
func (ca *clusterCA) ready() error {
	if !ca.informer.HasSynced() {
		return errors.New("the cluster's client CA has not been read yet")
	}
	return nil
}

// verifyOptions returns false while the cluster publishes no CA.
func (ca *clusterCA) verifyOptions() (x509.VerifyOptions, bool) {
	options := x509request.DefaultVerifyOptions()
	options.Roots = ca.roots.Load()
	return options, options.Roots != nil
}
