"""The columns of the generated breast cancer registry, and their values from commonest to rarest."""

Terms = dict[str, tuple[str, ...]]


def _terms(**columns: str) -> Terms:
    return {name: tuple(values.split(", ")) for name, values in columns.items()}


_ORGANS = (
    "bone, liver, lung, lymph nodes, brain, pleura, skin, peritoneum, bone marrow, adrenal gland, ovary, "
    "meninges, soft tissue, pericardium, eye, other"
)
_LEVELS = "normal, mildly abnormal, moderately abnormal, severely abnormal"

HOSPITALS = ("North", "Central", "East", "South", "West")

PATIENTS = _terms(
    menopause="post, pre, peri",
    smoking="never, former, current",
    family_history="none, breast, ovarian, both",
    germline="not tested, wild type, BRCA1, BRCA2, CHEK2, PALB2",
    comorbidity="none, hypertension, diabetes, thyroid, heart disease, lung disease, kidney disease, other",
    ecog_at_entry="0, 1, 2, 3",
    side="left, right, both",
    quadrant="upper outer, upper inner, lower outer, lower inner, central, overlapping",
    histology="ductal, lobular, mixed, mucinous, tubular, medullary, papillary, metaplastic, other",
    grade="G2, G3, G1, GX",
    t="T2, T1c, T3, T1b, T4b, T1a, T4d, Tis, TX",
    n="N0, N1, N2, N3, N1mi, NX",
    m="M0, M1, MX",
    er="positive, negative",
    pr="positive, negative",
    her2="negative, positive, low",
    ki67="intermediate, high, low",
    vascular_invasion="absent, present",
    margins="R0, R1, R2, RX",
    prior_surgery="breast conserving, mastectomy, none",
    prior_chemotherapy="none, adjuvant, neoadjuvant, both",
    prior_endocrine="none, tamoxifen, aromatase inhibitor, both",
    prior_metastasis=f"none, {_ORGANS}",
    prior_lines="none, one, two, three or more",
)

EVENTS = {
    "visit": _terms(
        response="stable, progressive, partial, complete, not assessed",
        ecog="0, 1, 2, 3, 4",
        setting="outpatient, day clinic, inpatient, emergency",
        pain="none, mild, moderate, severe",
        weight="stable, loss under 5%, gain, loss over 5%",
        imaging="CT, ultrasound, bone scan, MRI, PET-CT, X-ray, mammography",
        symptom="fatigue, bone pain, breathlessness, cough, nausea, headache, loss of appetite, insomnia, "
        "lymphoedema, constipation, dizziness, abdominal pain, low mood, ascites, jaundice, seizure",
        toxicity="none, neutropenia, neuropathy, arthralgia, hot flushes, diarrhoea, vomiting, mucositis, "
        "alopecia, anaemia, hand-foot syndrome, rash, thrombocytopenia, cardiac, hepatic, thrombosis, "
        "pneumonitis, infusion reaction, hyperglycaemia, osteonecrosis",
        **dict.fromkeys(
            ("ca15_3", "cea", "haemoglobin", "neutrophils", "platelets", "alt", "bilirubin"), _LEVELS
        ),
        **dict.fromkeys(("alkaline_phosphatase", "ldh", "albumin", "creatinine", "calcium", "lvef"), _LEVELS),
    ),
    "metastasis": _terms(
        organ=_ORGANS,
        lesions="single, 2 to 3, 4 to 10, over 10",
        biopsy_her2="negative, positive, low",
        biopsy_er="positive, negative, low",
        found_by="CT, symptoms, bone scan, MRI, PET-CT, ultrasound, tumour marker, surgery",
        size="under 1 cm, 1 to 2 cm, 2 to 5 cm, over 5 cm",
        complication="none, fracture, effusion, cord compression, obstruction",
    ),
    "recurrence": _terms(
        place="breast, chest wall, axilla, scar, supraclavicular, other breast, internal mammary",
        resectable="yes, no, borderline",
        grade="G2, G3, G1",
        size="under 1 cm, 1 to 2 cm, 2 to 5 cm, over 5 cm",
        found_by="palpation, mammography, ultrasound, MRI, CT",
        skin="free, infiltrated, ulcerated",
        margins="R0, R1, R2, RX",
    ),
}
"""An event's first three columns are always filled in, and the others only now and then."""

THERAPIES = {
    "radiotherapy": _terms(
        intention="palliative, curative, unknown", type="percutaneous, brachytherapy, other"
    ),
    "systemic": _terms(
        type="endocrine, chemotherapy, anti-HER2, CDK4-6 inhibitor, bone-modifying, immunotherapy",
        intention="first line, second line, third line, fourth line, fifth line, later line, neoadjuvant, "
        "adjuvant, extended adjuvant, local recurrence, maintenance, supportive, unknown",
        relation_to_surgery="unrelated, after, before, unknown",
    ),
    "surgery": _terms(
        procedure="breast conserving, mastectomy, sentinel node biopsy, axillary dissection, re-excision, "
        "reconstruction, chest wall resection, metastasectomy, bone stabilisation, port placement"
    ),
}
