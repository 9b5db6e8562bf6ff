package guard

import (
	"cmp"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	psa "k8s.io/pod-security-admission/api"

	"github.com/tenantgate/tenantgate/internal/apis"
	"github.com/tenantgate/tenantgate/internal/keys"
	"github.com/tenantgate/tenantgate/tenancy"
)

// Namespace confines what tenant users do to namespaces, where there is no Capsule to.
// The zero value is the strictest.
type Namespace struct {
	// OpenSecurityFields lets tenant users loosen Pod Security, and change platform keys, finalizers and owner
	// references.
	OpenSecurityFields bool
	// PodSecurity is the level that a new namespace gets. It is empty while the cluster's own default is not known.
	PodSecurity psa.Level
}

// The chart's policy for owners repeats these patterns for the API server.
var (
	managedKeys = keys.Rules{{
		Pattern: regexp.MustCompile(`^(tenantgate\.io|scheduler\.alpha\.kubernetes\.io)/`),
		Source:  "tenantgate, which sets it from the Tenant",
	}}
	// securityKeys are those by which Kubernetes or a platform grants a namespace privilege, or exempts it from
	// admission.
	securityKeys = keys.Rules{{
		Pattern: regexp.MustCompile(
			`^(control-plane$|field\.cattle\.io/projectId$|pod-security\.kubernetes\.io/|([^/]*\.)?(openshift\.io|ovn\.org|azure\.com|gatekeeper\.sh)/)`),
		Except: []string{
			"openshift.io/description", "openshift.io/display-name",
			// validatePodSecurity has the rule for these.
			psa.EnforceLevelLabel, psa.EnforceVersionLabel, psa.WarnLevelLabel, psa.WarnVersionLabel,
			psa.AuditLevelLabel, psa.AuditVersionLabel,
		},
		Source: "--protect-namespace-security",
	}}
)

const NotYourNamespace = "it is not in a tenant of yours. Only an administrator can change it or attach it to a tenant"

func RefuseNamespace(name, format string, arguments ...any) error {
	return apierrors.NewForbidden(apis.Namespaces.GroupResource(), name, fmt.Errorf(format, arguments...))
}

// ChooseTenant returns the tenant that an owner's new namespace belongs to: the one labelled,
// else their only one, else the one whose name is the longest prefix.
func ChooseTenant(who *tenancy.UserAccess, namespace *corev1.Namespace) (*tenancy.Tenant, error) {
	name := namespace.Name
	if name == "" {
		name = namespace.GenerateName
	}
	var chosen *tenancy.Tenant
	var choices []string
	label, labelled := namespace.Labels[apis.TenantLabel]
	for _, tenant := range who.Owned {
		choices = append(choices, tenant.Name)
		// Sorted by name, the longest prefix comes last.
		if labelled && tenant.Name == label ||
			!labelled && (len(who.Owned) == 1 || strings.HasPrefix(name, tenant.Name+"-")) {
			chosen = tenant
		}
	}
	switch {
	case chosen != nil:
		return chosen, nil
	case len(choices) == 0:
		return nil, RefuseNamespace(name, "you own no tenant. Ask an administrator to add you to a Tenant's owners")
	case labelled:
		return nil, RefuseNamespace(name, "you own no tenant %q. Set the label %s to one of: %s", label,
			apis.TenantLabel, strings.Join(choices, ", "))
	}
	return nil, RefuseNamespace(name,
		"you own several tenants. Set the label %s to one of: %s, or start the name with one of them and a dash",
		apis.TenantLabel, strings.Join(choices, ", "))
}

// ValidateCreate returns the tenant of a tenant user's new namespace, whose quota is still to be checked.
func (g Namespace) ValidateCreate(who *tenancy.UserAccess, namespace *corev1.Namespace) (*tenancy.Tenant, error) {
	tenant, err := ChooseTenant(who, namespace)
	if err != nil {
		return nil, err
	}
	name := namespace.Name
	if namespace.Labels[apis.TenantLabel] != tenant.Name {
		return tenant, RefuseNamespace(name, "the label %s is missing. Set it to %s", apis.TenantLabel, tenant.Name)
	}
	if err := cmp.Or(ValidateLive(tenant, name), ValidateName(who, name, tenant)); err != nil {
		return tenant, err
	}
	// A create is an edit of what the namespace would be had the caller set nothing.
	var owners []metav1.OwnerReference
	if slices.Contains(namespace.OwnerReferences, OwnedBy(tenant)) {
		owners = append(owners, OwnedBy(tenant))
	}
	blank := g.blankNamespace(who.Snapshot, name, tenant, owners...)
	// The replica that mutated the namespace may have been an edit of the Tenant's owners ahead of this one, or behind.
	if given := tenancy.AttachmentOf(namespace); given != nil && given.UID == tenant.UID {
		given.WriteTo(&blank.ObjectMeta)
	}
	return tenant, g.ValidateUpdate(who, ToOwnTenants, blank, namespace)
}

func ValidateLive(tenant *tenancy.Tenant, name string) error {
	if tenant.DeletionTimestamp != nil {
		return RefuseNamespace(name, "%s is being deleted. Use another tenant", tenant)
	}
	return nil
}

// blankNamespace returns an owner's new namespace as admission leaves it if they set nothing but the name.
func (g Namespace) blankNamespace(
	snapshot *tenancy.Snapshot, name string, tenant *tenancy.Tenant, owners ...metav1.OwnerReference,
) *corev1.Namespace {
	blank := NamespaceStub(name, labels.Set{corev1.LabelMetadataName: name})
	blank.OwnerReferences = owners
	blank.Spec.Finalizers = []corev1.FinalizerName{corev1.FinalizerKubernetes}
	Provision(blank, tenant)
	MutateNamespace(snapshot, blank)
	SetPodSecurity(blank, g.PodSecurity)
	return blank
}

// NamespaceStub stands for a namespace of which only the labels are at hand.
func NamespaceStub(name string, set labels.Set) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: set}}
}

// ValidateQuota refuses a new namespace, given how many others the tenant has.
func ValidateQuota(tenant *tenancy.Tenant, name string, others int) error {
	if limit := tenant.Spec.NamespaceOptions.Quota; limit != nil && others >= *limit {
		return RefuseNamespace(name,
			"%s is at its quota of %d namespaces. Delete one, or ask an administrator for more", tenant, *limit)
	}
	return nil
}

// ValidateUpdate validates an edit, or with a nil next a delete.
func (g Namespace) ValidateUpdate(who *tenancy.UserAccess, confinement Confinement, old, next *corev1.Namespace) error {
	if !confinement.Reaches(who, old) {
		return RefuseNamespace(old.Name, NotYourNamespace)
	}
	// The tenant is nil for a namespace that has been detached.
	tenantName := old.Labels[apis.TenantLabel]
	tenant := who.Snapshot.Tenant(tenantName)
	if err := ValidateCordon(tenant, apis.Namespaces.GroupResource(), old.Name); err != nil || next == nil {
		return err
	}
	var verdict Verdict
	if next.Labels[apis.TenantLabel] != tenantName {
		verdict.refuse("the label %s must stay %q: only an administrator moves or detaches a namespace",
			apis.TenantLabel, tenantName)
	}
	protection := additionalKeys(old).Join(keys.Protection{Labels: managedKeys, Annotations: managedKeys})
	if tenant != nil {
		protection = tenant.NamespaceKeys.Join(protection)
	}
	oldOwners := slices.Clone(old.OwnerReferences)
	nextOwners := slices.Clone(next.OwnerReferences)
	if g.OpenSecurityFields {
		other := func(reference metav1.OwnerReference) bool { return !isTenantReference(reference) }
		oldOwners = slices.DeleteFunc(oldOwners, other)
		nextOwners = slices.DeleteFunc(nextOwners, other)
	} else {
		protection = protection.Join(keys.Protection{Labels: securityKeys, Annotations: securityKeys})
		verdict.validatePodSecurity(old, next)
		if !slices.Equal(old.Finalizers, next.Finalizers) || !slices.Equal(old.Spec.Finalizers, next.Spec.Finalizers) {
			verdict.refuse("its finalizers may not change")
		}
	}
	if !slices.EqualFunc(oldOwners, nextOwners, func(a, b metav1.OwnerReference) bool {
		return reflect.DeepEqual(a, b)
	}) {
		verdict.refuse("its owner references may not change")
	}
	verdict.validateKeys(protection, old, next)
	verdict.validateSize(old, next)
	return verdict.Err(apis.Namespaces.GroupResource(), old.Name)
}

// Both servers keep a namespace's labels in memory, and the companion needs room among its annotations.
// The chart's policy for owners repeats these limits.
const maxNamespaceLabels, maxNamespaceAnnotationBytes = 200, 64 << 10

// validateSize refuses a write that takes a namespace further past a limit.
func (v *Verdict) validateSize(old, next *corev1.Namespace) {
	annotationBytes := func(namespace *corev1.Namespace) (size int) {
		for key, value := range namespace.Annotations {
			if key != tenancy.AttachmentAnnotation {
				size += len(key) + len(value)
			}
		}
		return size
	}
	if len(next.Labels) > max(maxNamespaceLabels, len(old.Labels)) ||
		annotationBytes(next) > max(maxNamespaceAnnotationBytes, annotationBytes(old)) {
		v.refuse("a namespace may have %d labels, and %d bytes of annotations", maxNamespaceLabels,
			maxNamespaceAnnotationBytes)
	}
	if refusal := MetadataSizeRefusal(old, next); refusal != "" {
		v.refuse("%s", refusal)
	}
}
