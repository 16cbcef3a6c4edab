"""Loci as ANTARES builds them from the surveys' alerts: one entry for each detection or limit."""

from antares_devkit.models import DevKitLocus


def _entry(name, mjd, survey, sections):
    properties = {
        f"{prefix}{field}": value
        for prefix, record in sections.items()
        for field, value in (record or {}).items()
        if value is not None
    }
    return {"id": name, "mjd": mjd, "properties": {"ant_survey": survey, **properties}}


def ztf_entries(alert):
    return [
        _entry(
            f"ztf_candidate:{row['candid']}" if row["candid"] else f"ztf_upper_limit:{row['jd']}",
            row["jd"] - 2400000.5,
            1 if row["candid"] else 2,
            {"ztf_": row},
        )
        for row in [*(alert["prv_candidates"] or []), alert["candidate"]]
    ]


def rubin_entries(alert):
    def entry(source, **others):
        sections = {f"lsst_{name}_": row for name, row in {"diaSource": source, **others}.items()}
        return _entry(f"lsst:{source['diaSourceId']}", source["midpointMjdTai"], 4, sections)

    last = entry(alert["diaSource"], diaObject=alert["diaObject"], ssSource=alert.get("ssSource"))
    last["non_persistent_properties"] = {"lsst_fp_hists": alert["prvDiaForcedSources"]}
    return [*map(entry, alert["prvDiaSources"] or []), last]


def entries_of(alert):
    return ztf_entries(alert) if "candidate" in alert else rubin_entries(alert)


def locus_of(entries, **more):
    return DevKitLocus.model_validate(
        {"id": "ANT2026test", "ra": 150.0, "dec": 2.0, "alerts": entries, **more}
    )
