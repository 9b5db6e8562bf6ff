// Package kubeconfig turns a kubeconfig for the cluster into one for the proxy.
package kubeconfig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"

	"github.com/tenantgate/tenantgate/internal/serving"
)

const (
	name = "tenantgate"
	// externalCAKey is in the chart's ConfigMap if something else ends TLS at the published URL. Empty, it means the system's CAs.
	externalCAKey = "external-ca.crt"
)

// Options say where the proxy is, and whom to log in as.
type Options struct {
	Server, CAFile string
	// ConfigMap is read for whichever of the two above is missing.
	ConfigMap      string
	ServiceAccount string
	Duration       time.Duration
}

// Build returns a self-contained kubeconfig with the login of the current context, or of a service account.
func Build(ctx context.Context, current *api.Config, options Options) (*api.Config, error) {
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
	login, namespace := cmp.Or(current.AuthInfos[from.AuthInfo], api.NewAuthInfo()), from.Namespace
	if options.ServiceAccount != "" {
		if login, namespace, err = options.accountLogin(ctx, client); err != nil {
			return nil, fmt.Errorf("--service-account %s: %w", options.ServiceAccount, err)
		}
	}
	// How this machine reaches the network stays the same, and an exec plugin may be configured through the extensions.
	entry := current.Clusters[from.Cluster]
	cluster.ProxyURL, cluster.DisableCompression, cluster.Extensions = entry.ProxyURL, entry.DisableCompression, entry.Extensions
	return &api.Config{
		Clusters:       map[string]*api.Cluster{name: cluster},
		AuthInfos:      map[string]*api.AuthInfo{name: login},
		Contexts:       map[string]*api.Context{name: {Cluster: name, AuthInfo: name, Namespace: namespace}},
		CurrentContext: name,
	}, nil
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

func (o Options) accountLogin(ctx context.Context, client kubernetes.Interface) (*api.AuthInfo, string, error) {
	namespace, account, ok := strings.Cut(o.ServiceAccount, "/")
	if !ok {
		return nil, "", errors.New("write it as NAMESPACE/NAME")
	}
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(o.Duration.Seconds()))}}
	issued, err := client.CoreV1().ServiceAccounts(namespace).CreateToken(ctx, account, request, metav1.CreateOptions{})
	if err != nil {
		return nil, "", err
	}
	return &api.AuthInfo{Token: issued.Status.Token}, namespace, nil
}
