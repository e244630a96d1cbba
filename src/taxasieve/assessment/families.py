"""What is known of stream invertebrates without a table: their BMWP scores, and who holds whom."""

# The British list of Armitage and others (1983). Families that are joined by + score once.
_BY_SCORE = {
    10: """Aphelocheiridae Beraeidae Brachycentridae Capniidae Chloroperlidae Ephemerellidae
        Ephemeridae Goeridae Heptageniidae Lepidostomatidae Leptoceridae Leptophlebiidae Leuctridae
        Molannidae Odontoceridae Perlidae Perlodidae Phryganeidae Potamanthidae Sericostomatidae
        Siphlonuridae Taeniopterygidae""",
    8: """Aeshnidae Astacidae Calopterygidae Cordulegastridae Corduliidae Gomphidae Lestidae
        Libellulidae Philopotamidae Psychomyiidae+Ecnomidae""",
    7: "Caenidae Limnephilidae Nemouridae Polycentropodidae Rhyacophilidae+Glossosomatidae",
    6: """Ancylidae+Acroloxidae Coenagrionidae Corophiidae Gammaridae+Crangonyctidae Hydroptilidae
        Neritidae Platycnemididae Unionidae Viviparidae""",
    5: """Clambidae Corixidae Dendrocoelidae Dryopidae Dytiscidae+Noteridae Elmidae Gerridae
        Gyrinidae Haliplidae Hydrometridae Hydrophilidae+Hydraenidae Hydropsychidae Mesoveliidae
        Naucoridae Nepidae Notonectidae Paelobiidae Planariidae+Dugesiidae Pleidae
        Scirtidae+Helodidae Simuliidae Tipulidae""",
    4: "Baetidae Piscicolidae Sialidae",
    3: """Asellidae Erpobdellidae Glossiphoniidae Hirudinidae Hydrobiidae+Bithyniidae Lymnaeidae
        Physidae Planorbidae Sphaeriidae Valvatidae""",
    2: "Chironomidae",
    1: "Oligochaeta",
}
BMWP = {name: float(score) for score, names in _BY_SCORE.items() for name in names.split()}

EPT = frozenset(("ephemeroptera", "plecoptera", "trichoptera"))
_MEMBERS = {
    "ephemeroptera": """ameletidae ametropodidae arthropleidae baetidae baetiscidae behningiidae
        caenidae coloburiscidae ephemerellidae ephemeridae heptageniidae isonychiidae leptohyphidae
        leptophlebiidae metretopodidae neoephemeridae nesameletidae oligoneuriidae oniscigastridae
        palingeniidae polymitarcyidae potamanthidae prosopistomatidae siphlonuridae teloganodidae
        tricorythidae""",
    "plecoptera": """austroperlidae capniidae chloroperlidae eustheniidae gripopterygidae leuctridae
        nemouridae notonemouridae peltoperlidae perlidae perlodidae pteronarcyidae
        taeniopterygidae""",
    "trichoptera": """apataniidae arctopsychidae beraeidae brachycentridae calamoceratidae calocidae
        conoesucidae dipseudopsidae ecnomidae glossosomatidae goeridae helicopsychidae hydrobiosidae
        hydropsychidae hydroptilidae lepidostomatidae leptoceridae limnephilidae molannidae
        odontoceridae philopotamidae philorheithridae phryganeidae polycentropodidae psychomyiidae
        rhyacophilidae sericostomatidae stenopsychidae uenoidae xiphocentronidae""",
    "coleoptera": """chrysomelidae clambidae curculionidae dryopidae dytiscidae elmidae gyrinidae
        haliplidae helodidae helophoridae hydraenidae hydrophilidae hygrobiidae noteridae
        paelobiidae psephenidae scirtidae""",
    "diptera": """athericidae blephariceridae ceratopogonidae chaoboridae chironomidae culicidae
        dixidae dolichopodidae empididae ephydridae limoniidae muscidae pediciidae psychodidae
        ptychopteridae simuliidae stratiomyidae syrphidae tabanidae tipulidae""",
    "odonata": """aeshnidae calopterygidae coenagrionidae cordulegastridae corduliidae gomphidae
        lestidae libellulidae platycnemididae""",
    "hemiptera": """aphelocheiridae corixidae gerridae hydrometridae mesoveliidae naucoridae nepidae
        notonectidae pleidae veliidae""",
    "megaloptera": "corydalidae sialidae",
    "amphipoda": "corophiidae crangonyctidae gammaridae hyalellidae niphargidae",
    "isopoda": "asellidae",
    "decapoda": "astacidae cambaridae",
    "gastropoda": """acroloxidae ancylidae bithyniidae hydrobiidae lymnaeidae neritidae physidae
        planorbidae valvatidae viviparidae""",
    "bivalvia": "corbiculidae dreissenidae sphaeriidae unionidae",
    "hirudinea": "erpobdellidae glossiphoniidae hirudinidae piscicolidae",
    "tricladida": "dendrocoelidae dugesiidae planariidae",
    "oligochaeta": "lumbricidae lumbriculidae enchytraeidae haplotaxidae naididae tubificidae",
    "chironomidae": """chironominae chironomini diamesinae orthocladiinae podonominae prodiamesinae
        tanypodinae tanytarsini""",
}
# Reference communities often name these, which a taxonomy that starts at the order lacks.
_WIDER = {
    "annelida": "hirudinea oligochaeta polychaeta",
    "anisoptera": "aeshnidae cordulegastridae corduliidae gomphidae libellulidae",
    "zygoptera": "calopterygidae coenagrionidae lestidae platycnemididae",
    "heteroptera": "hemiptera",
    "turbellaria": "tricladida",
    "platyhelminthes": "tricladida turbellaria",
    "mollusca": "bivalvia gastropoda",
    "acari": "hydracarina hydrachnidia trombidiformes",
    "copepoda": "calanoida cyclopoida harpacticoida",
    "malacostraca": "amphipoda decapoda isopoda mysida",
    "crustacea": """amphipoda anostraca branchiopoda calanoida cladocera copepoda cyclopoida
        decapoda harpacticoida isopoda malacostraca mysida ostracoda""",
    "insecta": """coleoptera diptera ephemeroptera hemiptera heteroptera lepidoptera megaloptera
        neuroptera odonata plecoptera trichoptera""",
}
WIDER = {group: tuple(names.split()) for group, names in _WIDER.items()}
PARENTS = {name: parent for parent, names in _MEMBERS.items() for name in names.split()}
# A name that ends like this is of a family or a higher taxon, and so of no family that is not
# named.
HIGHER_ENDINGS = (
    "idae",
    "ptera",
    "poda",
    "chaeta",
    "acea",
    "zoa",
    "morpha",
    "acarina",
    "oidea",
    "coda",
)
_HIGHER = """acari annelida araneae bivalvia cladocera cnidaria collembola hirudinea hydrachnidia
    mollusca nematoda nemertea odonata porifera tricladida turbellaria"""
HIGHER = frozenset(_HIGHER.split())
