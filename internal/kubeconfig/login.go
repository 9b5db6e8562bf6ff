package kubeconfig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd/api"
)

// askFor bounds a request whose answer we can do without.
const askFor = 3 * time.Second

// Login says whom to log in as. The zero value copies the login of the current context.
type Login struct {
	None           bool
	ServiceAccount string
	Duration       time.Duration
	// Issuer and ClientID are for the kubectl plugin oidc-login.
	Issuer, ClientID string
	Scopes           []string
}

func (l Login) isCurrent() bool { return !l.None && l.ServiceAccount == "" && l.Issuer == "" }

// login also returns the namespace that goes with it, if any.
func (o Options) login(ctx context.Context, client kubernetes.Interface, current *api.Config) (*api.AuthInfo, string, error) {
	switch {
	case o.None:
		return api.NewAuthInfo(), "", nil
	case o.Issuer != "":
		arguments := []string{"oidc-login", "get-token", "--oidc-issuer-url=" + o.Issuer, "--oidc-client-id=" + o.ClientID}
		for _, scope := range o.Scopes {
			arguments = append(arguments, "--oidc-extra-scope="+scope)
		}
		return &api.AuthInfo{Exec: &api.ExecConfig{
			APIVersion: "client.authentication.k8s.io/v1", Command: "kubectl", Args: arguments, InteractiveMode: api.IfAvailableExecInteractiveMode,
		}}, "", nil
	case o.ServiceAccount != "":
		login, namespace, err := o.accountLogin(ctx, client)
		if err != nil {
			err = fmt.Errorf("--service-account %s: %w", o.ServiceAccount, err)
		}
		return login, namespace, err
	}
	if mayBeAdministrator(ctx, client) {
		o.Warn("this kubeconfig holds your own login, which may be an administrator's. Do not give it to a tenant: " +
			"use --no-login, --oidc-issuer-url or --service-account for that")
	}
	from := current.Contexts[current.CurrentContext]
	return cmp.Or(current.AuthInfos[from.AuthInfo], api.NewAuthInfo()), from.Namespace, nil
}

func mayBeAdministrator(ctx context.Context, client kubernetes.Interface) bool {
	ctx, cancel := context.WithTimeout(ctx, askFor)
	defer cancel()
	review, err := client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
		ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "create", Group: rbacv1.GroupName, Resource: "clusterrolebindings"},
	}}, metav1.CreateOptions{})
	return err != nil || review.Status.Allowed
}

func (l Login) accountLogin(ctx context.Context, client kubernetes.Interface) (*api.AuthInfo, string, error) {
	namespace, account, ok := strings.Cut(l.ServiceAccount, "/")
	if !ok {
		return nil, "", errors.New("write it as NAMESPACE/NAME")
	}
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(l.Duration.Seconds()))}}
	issued, err := client.CoreV1().ServiceAccounts(namespace).CreateToken(ctx, account, request, metav1.CreateOptions{})
	if err != nil {
		return nil, "", err
	}
	return &api.AuthInfo{Token: issued.Status.Token}, namespace, nil
}
