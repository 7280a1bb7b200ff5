"""Clinics whose right treatment depends on their events, and null clinics with nothing to gain.

The medicine is invented. Effects are points of improvement per interval, sized so that the true plan's gain is
at least ten standard errors of a mean of 4,000 patients. They were set without sight of the planner or its results.
"""

import numpy as np

from tests.clinics.assays import noisy, ordered_when_ill
from tests.clinics.charts import diagnosis, dispensing, irrelevant_codes, irrelevant_labs, lab, lab_pair
from tests.clinics.clinic import Clinic
from tests.clinics.design import Design, Scale
from tests.clinics.markers import drifting, lasting, switching

SYMPTOMS = Scale("lower", (0, 100), centre=55, spread=7, noise=3, process_noise=2)
FUNCTION = Scale("higher", (0, 100), centre=45, spread=7, noise=4, process_noise=2)
PAIN = Scale("lower", (0, 10), centre=5.3, spread=0.7, noise=0.4, process_noise=0.2)
FATIGUE = Scale("lower", (0, 63), centre=32, spread=4, noise=2.5, process_noise=1.5, noise_shape="laplace")
WALK = Scale("higher", (0, 900), centre=380, spread=60, noise=25, process_noise=15, noise_shape="skewed")
LUNG = Scale("higher", (0, 5), centre=2.2, spread=0.35, noise=0.1, process_noise=0.06)

# Multiplying by a prime scatters the frequent codes through the numbering.
CODES = [f"D{number * 1237 % 4000:04}" for number in range(4000)]
OTHER_DRUGS = ["statin", "metformin", "omeprazole", "ramipril", "amoxicillin", "salbutamol", "paracetamol"]


def _sigmoid(x):
    return 1 / (1 + np.exp(-x))


def _bump(x, centre, width):
    return np.exp(-0.5 * ((x - centre) / width) ** 2)


CLINICS = {
    "reversal": Clinic(
        "High CRP prompts the drug and foretells decline, so a drug that helps everyone looks harmful",
        Design(
            SYMPTOMS,
            {"none": 0, "drug": 300},
            visits=5,
            every=30,
            worth=100,
            persistence=0.4,
            markers={"crp": drifting(lambda z: 10 * np.exp(0.8 * z), 0.3)},
            charts=[lab("crp"), irrelevant_labs(3, 0.5)],
            effect=lambda crp: [0, 0.5 + 4.5 * _sigmoid(-3 * np.log(crp / 11))],
            prognosis=lambda crp: -6 * np.tanh(np.log(crp / 10)),
            habit=lambda crp: [0, 3 * np.log(crp / 10)],
        ),
    ),
    "smooth_dose": Clinic(
        "Each dose works best in its own smooth window of kidney function; only the last visit counts",
        Design(
            WALK,
            {"none": 0, "low dose": 60, "high dose": 110},
            visits=4,
            every=60,
            worth=10,
            persistence=0.85,
            counted="at_end",
            markers={"egfr": drifting(lambda z: 65 + 18 * z, 0.7)},
            charts=[lab("egfr"), irrelevant_labs(5, 0.4)],
            effect=lambda egfr: [0, 36 * _bump(egfr, 56, 13) - 4, 42 * np.tanh((egfr - 66) / 18)],
            prognosis=lambda egfr: 0.4 * (egfr - 65) - 8,
            habit=lambda egfr: [0, 0.4, (60 - egfr) / 30],
        ),
    ),
    "threshold": Clinic(
        "Iron works only below a sharp threshold of a skewed ferritin, and raises it; heavy-tailed scores",
        Design(
            FATIGUE,
            {"none": 0, "iron": 200},
            visits=3,
            every=90,
            worth=120,
            persistence=0.6,
            markers={"ferritin": drifting(lambda z: 40 * np.exp(z), 0.7, push=(-0.1, 0.3))},
            charts=[lab("ferritin"), irrelevant_labs(4, 0.6)],
            effect=lambda ferritin: [0, np.where(ferritin < 32, 5, -1)],
            prognosis=lambda ferritin: np.log(ferritin / 40),
            habit=lambda ferritin: [0, -0.5 * np.log(ferritin / 40)],
        ),
    ),
    "two_tests": Clinic(
        "The right drug depends on the product of two tests, neither of which modifies the effect alone",
        Design(
            SYMPTOMS,
            {"none": 0, "diuretic": 100, "blocker": 100},
            visits=5,
            every=28,
            worth=80,
            persistence=0.5,
            markers={
                "sodium": drifting(lambda z: 140 + 3 * z, 0.5),
                "potassium": drifting(lambda z: 4.2 + 0.4 * z, 0.5),
            },
            charts=[lab("sodium"), lab("potassium"), irrelevant_labs(4, 0.5)],
            effect=lambda sodium, potassium: [
                0,
                1 + 4.5 * np.tanh(1.5 * (sodium - 140) * (potassium - 4.2)),
                1 - 4.5 * np.tanh(1.5 * (sodium - 140) * (potassium - 4.2)),
            ],
            prognosis=lambda sodium, potassium: 0.4 * (sodium - 140) - 4 * np.abs(potassium - 4.2),
            habit=lambda sodium, potassium: [0, (sodium - 140) / 3, 2 * (4.2 - potassium)],
        ),
    ),
    "diagnosis": Clinic(
        "Two diagnoses, each coded once, before intake or later, change for good which of four treatments wins",
        Design(
            PAIN,
            {"advice": 0, "exercise": 80, "nsaid": 40, "gabapentin": 120},
            visits=6,
            every=30,
            worth=600,
            persistence=0.5,
            markers={"neuropathy": switching(0.25, 0.07), "ulcer": switching(0.3, 0.06)},
            charts=[
                diagnosis("neuropathy", ["G62"]),
                diagnosis("ulcer", ["K25"]),
                irrelevant_codes("diagnoses", ["J06", "I10", "E78", "M54", "R51", "H52", "L20", "N39"], 0.6),
            ],
            effect=lambda neuropathy, ulcer: [
                0,
                0.35 - 0.25 * neuropathy,
                0.55 - 0.35 * neuropathy - 0.8 * ulcer,
                0.7 * neuropathy,
            ],
            prognosis=lambda neuropathy, ulcer: -0.45 * neuropathy - 0.1 * ulcer,
            habit=lambda neuropathy, ulcer: [0.3, 0, 0.5 - 0.7 * ulcer, neuropathy - 0.3],
        ),
    ),
    "delayed": Clinic(
        "Lowering urate hurts at first and pays later through the lab, which also prompts it; eight visits",
        Design(
            SYMPTOMS,
            {"none": 0, "painkiller": 60, "urate lowering": 120},
            visits=8,
            every=30,
            worth=60,
            persistence=0.3,
            markers={"urate": drifting(lambda z: 7 + 1.4 * z, 0.85, push=(0.2, 0.3, -0.7))},
            charts=[lab("urate"), irrelevant_labs(3, 0.3)],
            effect=lambda urate: [0, 1.8, -1.5],
            prognosis=lambda urate: 3 - 11 * _sigmoid(1.6 * (urate - 7.2)),
            habit=lambda urate: [0, 0.4 + 0.5 * (urate - 7), 0.6 * (urate - 7) - 0.6],
        ),
    ),
    "hundred_tests": Clinic(
        "Two tests matter among a hundred correlated ones that do not, and another only sways the prescriber",
        Design(
            LUNG,
            {"inhaler": 20, "steroid": 120, "antibiotic": 100},
            visits=4,
            every=42,
            worth=3000,
            persistence=0.5,
            markers={
                "assay_100": drifting(lambda z: 200 * np.exp(0.7 * z), 0.6),
                "assay_101": drifting(lambda z: 6 + z, 0.3),
                "assay_102": drifting(lambda z: 60 + 10 * z, 0.6),
            },
            charts=[lab("assay_100"), lab("assay_101"), lab("assay_102"), irrelevant_labs(100, 0.3)],
            effect=lambda assay_100, assay_101, assay_102: [
                0,
                0.02 + 0.16 * np.tanh(np.log(assay_100 / 220)),
                0.12 * np.maximum(assay_101 - 5.8, 0) - 0.04,
            ],
            prognosis=lambda assay_100, assay_101, assay_102: -0.07 * (assay_101 - 6),
            habit=lambda assay_100, assay_101, assay_102: [0, (assay_102 - 60) / 10, 0.7 * (assay_101 - 6)],
        ),
    ),
    "same_day_before": Clinic(
        "That morning's neutrophil count decides whether a full dose helps; earlier counts say almost nothing",
        Design(
            FUNCTION,
            {"hold": 0, "half dose": 100, "full dose": 200},
            visits=6,
            every=21,
            worth=90,
            persistence=0.5,
            same_day="before",
            markers={"neutrophils": drifting(lambda z: 2.5 * np.exp(0.5 * z), 0.1)},
            charts=[lab("neutrophils", on="last day")],
            effect=lambda neutrophils: [0, 3.5 - 3 / neutrophils**2, 10 - 18 / np.maximum(neutrophils, 1)],
            prognosis=lambda neutrophils: 4 * np.log(neutrophils / 2.5) - 1,
            habit=lambda neutrophils: [0, 0.2, 1.2 * np.log(neutrophils / 2.5)],
        ),
    ),
    "same_day_after": Clinic(
        "Pressure taken just after the infusion responds to it and carries its effect; the last one should guide",
        Design(
            SYMPTOMS,
            {"none": 0, "infusion": 100},
            visits=5,
            every=14,
            worth=100,
            persistence=0.4,
            same_day="after",
            jitter=1,
            markers={"pressure": drifting(lambda z: 130 + 14 * z, 0.75, push=(0.55, -0.75))},
            charts=[lab("pressure", on="first day")],
            effect=lambda pressure: [0, 0],
            mediated=lambda pressure: 13 * _bump(pressure, 126, 14) - 7,
            habit=lambda pressure: [0, (pressure - 135) / 40],
        ),
    ),
    "tested_when_ill": Clinic(
        "A hidden flare shows only in how often a test is ordered; steroids help in a flare and harm otherwise",
        Design(
            FUNCTION,
            {"maintenance": 30, "steroid": 130},
            visits=7,
            every=45,
            worth=70,
            persistence=0.4,
            missed=0.2,
            jitter=4,
            markers={"flare": switching(0.35, 0.2, 0.4)},
            charts=[irrelevant_labs(6, 0.05)],
            assay=ordered_when_ill("flare", "white_cells", rates=(0.12, 2)),
            effect=lambda flare: [0, 9 * flare - 3],
            prognosis=lambda flare: 3 - 9 * flare,
            habit=lambda flare: [0, 1.2 * flare - 0.5],
        ),
    ),
    "many_codes": Clinic(
        "Six of 4,000 sparse diagnosis codes, two for each of three conditions, decide the treatment",
        Design(
            FATIGUE,
            {"none": 0, "first line": 80, "second line": 160},
            visits=4,
            every=60,
            worth=100,
            persistence=0.6,
            markers={
                "liver": switching(0.14, 0.03),
                "thyroid": switching(0.14, 0.03),
                "heart": switching(0.1, 0.03),
            },
            charts=[
                diagnosis("liver", CODES[-2:]),
                diagnosis("thyroid", CODES[-4:-2]),
                diagnosis("heart", CODES[-6:-4]),
                irrelevant_codes("diagnoses", CODES[:-6], 5),
            ],
            effect=lambda liver, thyroid, heart: [
                0,
                2.2 - 5.5 * np.maximum(liver, heart),
                0.3 + 5 * thyroid + 2.5 * liver - 4 * heart,
            ],
            prognosis=lambda liver, thyroid, heart: -2.5 * thyroid - liver - heart,
            habit=lambda liver, thyroid, heart: [0.7 * heart, 0.3, 1.2 * thyroid - 0.3],
        ),
    ),
    "other_therapy": Clinic(
        "Two drugs dispensed elsewhere, on and off, cancel or boost the dose; stopping them leaves no row",
        Design(
            PAIN,
            {"none": 0, "standard": 50, "double": 100},
            visits=6,
            every=30,
            worth=500,
            persistence=0.3,
            markers={"inducer": switching(0.35, 0.2, 0.35), "inhibitor": switching(0.3, 0.15, 0.35)},
            charts=[
                dispensing("inducer"),
                dispensing("inhibitor"),
                irrelevant_codes("drugs", OTHER_DRUGS, 1.5),
            ],
            # Relief peaks at the exposure of a standard dose taken alone, and toxicity takes over above it.
            effect=lambda inducer, inhibitor: [
                1.2 * _bump(exposure, 1, 0.4) - 0.2 * exposure
                for exposure in (dose * 2 ** (inhibitor - inducer) for dose in (0, 1, 2))
            ],
            prognosis=lambda inducer, inhibitor: 0.1 - 0.5 * inducer,
            habit=lambda inducer, inhibitor: [0.5 * inhibitor, 0.4, inducer - 0.3],
        ),
    ),
    "noisy_trait": Clinic(
        "A lasting trait picks the drug, but each test of it is mostly noise, so results must be averaged",
        Design(
            FUNCTION,
            {"drug a": 100, "drug b": 100},
            visits=7,
            every=30,
            worth=50,
            persistence=0.5,
            markers={"clearance": lasting(lambda z: 100 + 12 * z)},
            charts=[irrelevant_labs(4, 0.4)],
            assay=noisy("clearance", error=15),
            effect=lambda clearance: [1 - (clearance - 100) / 8, 1 + (clearance - 100) / 8],
            habit=lambda clearance: [0, (100 - clearance) / 40],
        ),
    ),
    "trend": Clinic(
        "Escalating pays only if a tumour marker rose between its last two results; its level means nothing",
        Design(
            WALK,
            {"continue": 50, "escalate": 300},
            visits=4,
            every=56,
            worth=10,
            persistence=0.7,
            markers={"growth": drifting(lambda z: np.exp(0.35 * z), 0.3)},
            charts=[lab_pair("growth", "ca125"), irrelevant_labs(3, 0.5)],
            effect=lambda growth: [0, 65 * _sigmoid(10 * np.log(growth)) - 18],
            prognosis=lambda growth: -50 * np.log(growth) - 8,
            habit=lambda growth: [0, 2 * np.log(growth)],
        ),
    ),
}

NULL_CLINICS = {
    "inert": Clinic(
        "Equal costs and no effect, but the new drug goes to those whose albumin foretells recovery",
        Design(
            FUNCTION,
            {"old drug": 100, "new drug": 100},
            visits=5,
            every=30,
            worth=100,
            persistence=0.6,
            markers={"albumin": drifting(lambda z: 38 + 5 * z, 0.4)},
            charts=[lab("albumin"), irrelevant_labs(20, 0.3)],
            effect=lambda albumin: [0, 0],
            prognosis=lambda albumin: 5 * np.tanh((albumin - 38) / 5),
            habit=lambda albumin: [0, 0.5 * (albumin - 38)],
        ),
    ),
    "inert_rough": Clinic(
        "Three inert drugs, confounded by a U-shaped lab and by one code among 4,000, which a linear model misses",
        Design(
            FATIGUE,
            {"drug a": 50, "drug b": 50, "drug c": 50},
            visits=4,
            every=45,
            worth=100,
            persistence=0.5,
            markers={"glucose": drifting(lambda z: 7 + 1.5 * z, 0.3), "frailty": switching(0.2, 0.06)},
            charts=[
                lab("glucose"),
                diagnosis("frailty", CODES[-1:]),
                irrelevant_codes("diagnoses", CODES[:-1], 3),
            ],
            effect=lambda glucose, frailty: [0, 0, 0],
            prognosis=lambda glucose, frailty: 7 * _bump(glucose, 7, 1) - 3 - 4 * frailty,
            habit=lambda glucose, frailty: [2.5 * frailty, 0, 5 * _bump(glucose, 7, 1) - 2.5],
        ),
    ),
    "break_even": Clinic(
        "The drug's benefit exactly repays its cost, and a same-day test makes it look a bargain",
        Design(
            SYMPTOMS,
            {"none": 0, "drug": 240},
            visits=6,
            every=28,
            worth=80,
            persistence=0,
            same_day="before",
            markers={"platelets": drifting(lambda z: 220 * np.exp(0.3 * z), 0.1)},
            charts=[lab("platelets", on="last day")],
            effect=lambda platelets: [0, 3],
            prognosis=lambda platelets: np.where(platelets > 200, 2, -5),
            habit=lambda platelets: [0, np.where(platelets > 200, 1.5, -2)],
        ),
    ),
    "expert": Clinic(
        "Usual care is right 95% of the time, and its rescue drug, given to the sickest, looks harmful",
        Design(
            SYMPTOMS,
            {"none": 0, "rescue": 100},
            visits=4,
            every=30,
            worth=100,
            persistence=0.4,
            floor=0.05,
            urgency=0,
            markers={"lactate": drifting(lambda z: 1.8 * np.exp(0.5 * z), 0.4)},
            charts=[lab("lactate"), irrelevant_labs(5, 0.4)],
            effect=lambda lactate: [0, np.where(lactate > 2, 1.8, 0)],
            prognosis=lambda lactate: -9 * np.log(lactate / 1.8),
            habit=lambda lactate: [0, np.where(lactate > 2, 20, -20)],
        ),
    ),
}
