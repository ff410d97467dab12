//! Several controllers, and the etcd between them.

use skerry_config::NoticeKind;

use crate::Site;

const HOSTS: &str = "SlurmctldHost=a\nSlurmctldHost=b\n";

#[test]
fn further_controllers_count_only_with_etcd() {
    assert_eq!(Site::new(HOSTS).keys(NoticeKind::Partial), ["SlurmctldHost"]);
    let site = Site::new(format!("{HOSTS}etcdendpoints = HTTP://E1:2379/, http://[::1]:2379\r\n"));
    assert!(site.keys(NoticeKind::Partial).is_empty());
    let members = site.settings().controller.etcd.endpoints;
    let read = Vec::from_iter(members.iter().map(|it| (it.to_string(), it.is_exposed())));
    assert_eq!(read, [("http://e1:2379".into(), true), ("http://[::1]:2379".into(), false)]);
}

#[test]
fn half_a_setup_is_refused_with_what_is_missing() {
    let secure = "EtcdEndpoints=https://e:1 EtcdCACertificate=/ca";
    for (hosts, keys, cause) in [
        ("", "EtcdEndpoints=http://e:1", "needs a SlurmctldHost"),
        (HOSTS, "EtcdEndpoints=e:2379", "is not a URL"),
        (HOSTS, "EtcdEndpoints=http://e", "is not a URL"),
        (HOSTS, "SlurmctldHost=A EtcdEndpoints=http://e:1", "twice"),
        (HOSTS, "EtcdEndpoints=http://e:1 SlurmctldPort=0", "other than 0"),
        (HOSTS, "EtcdEndpoints=https://e:1", "needs EtcdCACertificate"),
        (HOSTS, "EtcdEndpoints=https://e:1,http://f:1 EtcdCACertificate=/ca", "write https"),
        (HOSTS, &format!("{secure} EtcdCertificate=/c"), "needs EtcdKey"),
        (HOSTS, &format!("{secure} EtcdKey=/k"), "needs EtcdCertificate"),
        (HOSTS, &format!("{secure} EtcdLease=1"), "EtcdLease"),
    ] {
        let error = Site::new(format!("{hosts}{keys}\n")).error();
        assert!(error.contains(cause), "{keys}: {error}");
    }
}
