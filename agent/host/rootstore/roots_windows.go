package rootstore

import (
	"bytes"
	"crypto/x509"
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/windows"
)

type systemStores struct{}

// withStore opens the machine's own store alone, without those of group policy that Windows lays beside it.
func withStore(name string, flags uint32, use func(windows.Handle) error) error {
	wide, err := windows.UTF16PtrFromString(name)
	if err != nil {
		return err
	}
	store, err := windows.CertOpenStore(windows.CERT_STORE_PROV_SYSTEM_REGISTRY, 0, 0,
		windows.CERT_SYSTEM_STORE_LOCAL_MACHINE|flags, uintptr(unsafe.Pointer(wide)))
	if err != nil {
		return fmt.Errorf("opening the store %s: %w", name, err)
	}
	return errors.Join(use(store), windows.CertCloseStore(store, 0))
}

// each visits every certificate. Both arguments are valid only until visit returns.
func each(store windows.Handle, visit func(context *windows.CertContext, der []byte)) {
	next := windows.CertEnumCertificatesInStore
	for context, _ := next(store, nil); context != nil; context, _ = next(store, context) {
		visit(context, unsafe.Slice(context.EncodedCert, context.Length))
	}
}

// list creates no store, because a dry run calls it.
func (systemStores) list(name string) (found []*x509.Certificate, err error) {
	const flags = windows.CERT_STORE_READONLY_FLAG | windows.CERT_STORE_OPEN_EXISTING_FLAG
	err = withStore(name, flags, func(store windows.Handle) error {
		each(store, func(_ *windows.CertContext, der []byte) {
			// Windows has roots that Go cannot read. None of them is the agent's.
			if certificate, err := x509.ParseCertificate(bytes.Clone(der)); err == nil {
				found = append(found, certificate)
			}
		})
		return nil
	})
	if errors.Is(err, windows.ERROR_FILE_NOT_FOUND) {
		return nil, nil
	}
	return found, err
}

func (systemStores) add(name string, certificate *x509.Certificate) error {
	return withStore(name, 0, func(store windows.Handle) error {
		context, err := windows.CertCreateCertificateContext(windows.X509_ASN_ENCODING, &certificate.Raw[0],
			uint32(len(certificate.Raw)))
		if err != nil {
			return fmt.Errorf("reading %q: %w", certificate.Subject, err)
		}
		err = windows.CertAddCertificateContextToStore(store, context, windows.CERT_STORE_ADD_USE_EXISTING, nil)
		return errors.Join(err, windows.CertFreeCertificateContext(context))
	})
}

func (systemStores) remove(name string, certificate *x509.Certificate) error {
	return withStore(name, 0, func(store windows.Handle) error {
		// Deleting a certificate in the middle of an enumeration may keep that from ending.
		var found *windows.CertContext
		each(store, func(context *windows.CertContext, der []byte) {
			if found == nil && bytes.Equal(der, certificate.Raw) {
				found = windows.CertDuplicateCertificateContext(context)
			}
		})
		if found == nil {
			return nil
		}
		return windows.CertDeleteCertificateFromStore(found)
	})
}
