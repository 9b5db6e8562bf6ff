package access

import (
	"errors"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
)

// Clients are the clients that a Store reads the cluster with.
type Clients struct {
	Typed    kubernetes.Interface
	Dynamic  dynamic.Interface
	Metadata metadata.Interface
}

// NewClients does no I/O.
func NewClients(config *rest.Config) (clients Clients, err error) {
	typed := rest.CopyConfig(config)
	typed.ContentType = runtime.ContentTypeProtobuf
	var errs [3]error
	clients.Typed, errs[0] = kubernetes.NewForConfig(typed)
	clients.Dynamic, errs[1] = dynamic.NewForConfig(config)
	clients.Metadata, errs[2] = metadata.NewForConfig(config)
	return clients, errors.Join(errs[:]...)
}
