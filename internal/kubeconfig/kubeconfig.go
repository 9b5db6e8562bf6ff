// Package kubeconfig turns a kubeconfig for the cluster into one for the proxy.
package kubeconfig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"

	"github.com/tenantgate/tenantgate/internal/access"
	"github.com/tenantgate/tenantgate/internal/serving"
)

// externalCAKey is in the chart's ConfigMap if something else ends TLS at the published URL. Empty, it means the system's CAs.
const externalCAKey = "external-ca.crt"

// Options say where the proxy is, and whom to log in as.
type Options struct {
	Server, CAFile string
	// ConfigMap is read for whichever of the two above is missing.
	ConfigMap string
	// Name is that of the context, its cluster and its user.
	Name, Namespace string
	Login
	// Warn takes what the reader should know of the result.
	Warn func(string)
}

// Build returns a self-contained kubeconfig for the proxy.
func Build(ctx context.Context, current *api.Config, options Options) (*api.Config, error) {
	if options.Name == "" {
		return nil, errors.New("--name must not be empty")
	}
	if err := errors.Join(api.MinifyConfig(current), api.FlattenConfig(current)); err != nil {
		return nil, fmt.Errorf("--kubeconfig: %w", err)
	}
	config, err := clientcmd.NewDefaultClientConfig(*current, nil).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("--kubeconfig: %w", err)
	}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("--kubeconfig: %w", err)
	}
	cluster, err := options.cluster(ctx, client)
	if err != nil {
		return nil, err
	}
	from := current.Contexts[current.CurrentContext]
	login, namespace, err := options.login(ctx, client, current)
	if err != nil {
		return nil, err
	}
	// How this machine reaches the network stays the same, and an exec plugin may be configured through the extensions.
	entry := current.Clusters[from.Cluster]
	cluster.ProxyURL, cluster.DisableCompression, cluster.Extensions = entry.ProxyURL, entry.DisableCompression, entry.Extensions
	name, context := options.Name, &api.Context{Cluster: options.Name, AuthInfo: options.Name, Namespace: cmp.Or(options.Namespace, namespace)}
	built := &api.Config{
		Clusters: map[string]*api.Cluster{name: cluster}, AuthInfos: map[string]*api.AuthInfo{name: login}, Contexts: map[string]*api.Context{name: context}, CurrentContext: name,
	}
	if context.Namespace == "" && options.isCurrent() {
		context.Namespace = firstNamespace(ctx, built)
	}
	return built, nil
}

// firstNamespace returns one that the user sees, unless they see the default one or the proxy cannot be reached from here.
func firstNamespace(ctx context.Context, built *api.Config) string {
	config, err := clientcmd.NewDefaultClientConfig(*built, nil).ClientConfig()
	if err != nil {
		return ""
	}
	config.Timeout = askFor
	client, err := metadata.NewForConfig(config)
	if err != nil {
		return ""
	}
	seen, err := client.Resource(access.Namespaces).List(ctx, metav1.ListOptions{})
	if err != nil || len(seen.Items) == 0 || slices.ContainsFunc(seen.Items, func(n metav1.PartialObjectMetadata) bool { return n.Name == metav1.NamespaceDefault }) {
		return ""
	}
	return seen.Items[0].Name
}

func (o Options) cluster(ctx context.Context, client kubernetes.Interface) (*api.Cluster, error) {
	cluster := &api.Cluster{Server: o.Server}
	if o.CAFile != "" {
		ca, err := os.ReadFile(o.CAFile)
		if err == nil {
			// Only certificates are copied, in case the file holds a key as well.
			if certificates, parseErr := cert.ParseCertsPEM(ca); parseErr != nil {
				err = parseErr
			} else {
				cluster.CertificateAuthorityData, err = cert.EncodeCertificates(certificates...)
			}
		}
		if err != nil {
			return nil, fmt.Errorf("--certificate-authority %s: %w", o.CAFile, err)
		}
	}
	if o.Server == "" || o.CAFile == "" {
		namespace, name, _ := strings.Cut(o.ConfigMap, "/")
		published, err := client.CoreV1().ConfigMaps(namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return nil, fmt.Errorf("--configmap %s: %w; name the right one, or pass --server and --certificate-authority", o.ConfigMap, err)
		}
		if cluster.Server = cmp.Or(o.Server, published.Data["server"]); o.CAFile == "" {
			cluster.CertificateAuthorityData = []byte(publishedCA(published.Data, cluster.Server))
		}
	}
	if server, err := url.Parse(cluster.Server); err != nil || server.Scheme != "https" || server.Host == "" {
		return nil, fmt.Errorf("--server must be an https URL, not %q", cluster.Server)
	}
	return cluster, nil
}

// publishedCA returns the proxy's own for another host than the published one, such as its Service's.
func publishedCA(published map[string]string, server string) string {
	host := func(text string) string {
		parsed, _ := url.Parse(text)
		return cmp.Or(parsed, &url.URL{}).Hostname()
	}
	if external, ok := published[externalCAKey]; ok && (host(server) == host(published["server"]) || published[serving.CAKey] == "") {
		return external
	}
	return published[serving.CAKey]
}
