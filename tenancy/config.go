package tenancy

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tenantgate/tenantgate/internal/apis/v1beta2"
	"github.com/tenantgate/tenantgate/internal/keys"
)

// Config is the CapsuleConfiguration in force.
type Config struct {
	ForceTenantPrefix   bool
	ProtectedNamespaces keys.Rules
	// Administrators maps each one to where it is named.
	Administrators map[Subject]string
	// TenantManagers are those in spec.administrators, who manage tenants' namespaces rather than being ignored.
	TenantManagers []Subject
	Users          sets.Set[Subject]
	// ignoredGroups are those of spec.ignoreUserWithGroups. Their members are no tenant users, and gain no right by
	// that.
	ignoredGroups sets.Set[Subject]
	nodeKeys      keys.Protection
	// annotations are those of the CapsuleConfiguration.
	annotations map[string]string
}

func compileConfig(options Options, object *v1beta2.CapsuleConfiguration, decodeErr error) *Config {
	spec := object.Spec
	name := fmt.Sprintf("CapsuleConfiguration %q", options.ConfigurationName)
	config := &Config{
		ForceTenantPrefix:   spec.ForceTenantPrefix,
		ProtectedNamespaces: keys.Parse(name+" spec.protectedNamespaceRegex", spec.ProtectedNamespaceRegex),
		annotations:         object.Annotations,
		ignoredGroups:       sets.New(named(spec.IgnoreUserWithGroups, true)...),
		Administrators:      map[Subject]string{},
		TenantManagers:      referenced(spec.Administrators),
		Users: sets.New(slices.Concat(referenced(spec.Users), named(spec.UserNames, false),
			named(spec.UserGroups, true))...),
	}
	admit := func(source string, subjects []Subject) {
		for _, subject := range subjects {
			config.Administrators[subject] = source
		}
	}
	admit("--ignored-username", named(options.IgnoredUsers, false))
	admit("--ignored-user-group", named(options.IgnoredGroups, true))
	admit(name+" spec.administrators", referenced(spec.Administrators))

	config.nodeKeys = forbiddenMetadata(name+" spec.nodeMetadata", spec.NodeMetadata.ForbiddenLabels,
		spec.NodeMetadata.ForbiddenAnnotations).
		Join(keys.Protection{
			Labels:      forbiddenKeys(name+" spec.nodeOptions.userLabels", spec.NodeOptions.UserLabels),
			Annotations: forbiddenKeys(name+" spec.nodeOptions.userAnnotations", spec.NodeOptions.UserAnnotations),
		}).
		Join(annotatedProtection(name, object.Annotations)).
		Join(unreadable(name, decodeErr))
	return config
}
