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
# That list had these in families which taxonomies no longer give them.
SCORED_AS = {
    "ancylus": "ancylidae",
    "ferrissia": "ancylidae",
    "pisidiidae": "sphaeriidae",
    "potamopyrgus": "hydrobiidae",
}

EPT = frozenset(("ephemeroptera", "plecoptera", "trichoptera"))
_FAMILIES = {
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
        haliplidae helodidae helophoridae hydraenidae hydrophilidae noteridae paelobiidae
        psephenidae scirtidae""",
    "diptera": """athericidae blephariceridae ceratopogonidae chaoboridae chironomidae culicidae
        dixidae dolichopodidae empididae ephydridae limoniidae muscidae pediciidae psychodidae
        ptychopteridae simuliidae stratiomyidae syrphidae tabanidae tipulidae""",
    "anisoptera": "aeshnidae cordulegastridae corduliidae gomphidae libellulidae macromiidae",
    "zygoptera": "calopterygidae coenagrionidae lestidae platycnemididae",
    "heteroptera": """aphelocheiridae corixidae gerridae hydrometridae mesoveliidae naucoridae
        nepidae notonectidae pleidae veliidae""",
    "megaloptera": "corydalidae sialidae",
    "amphipoda": "corophiidae crangonyctidae gammaridae hyalellidae niphargidae",
    "isopoda": "asellidae",
    "decapoda": "astacidae cambaridae",
    "gastropoda": """acroloxidae ancylidae bithyniidae hydrobiidae lymnaeidae neritidae physidae
        planorbidae valvatidae viviparidae""",
    "bivalvia": "corbiculidae dreissenidae sphaeriidae unionidae",
    "hirudinea": "erpobdellidae glossiphoniidae haemopidae hirudinidae piscicolidae",
    "tricladida": "dendrocoelidae dugesiidae planariidae",
    "oligochaeta": """enchytraeidae haplotaxidae lumbricidae lumbriculidae naididae phreodrilidae
        propappidae sparganophilidae tubificidae""",
}
# The taxa of each rank, by the one that holds them. Where authors differ on a class, each of their
# names is one.
_TREE = {
    "phylum": {
        "": """annelida arthropoda bryozoa cnidaria mollusca nematoda nematomorpha nemertea
            platyhelminthes porifera rotifera tardigrada"""
    },
    "subphylum": {"arthropoda": "chelicerata crustacea hexapoda"},
    "class": {
        "annelida": "clitellata polychaeta",
        "chelicerata": "arachnida",
        "clitellata": "hirudinea oligochaeta",
        "cnidaria": "hydrozoa",
        "crustacea": "branchiopoda malacostraca maxillopoda ostracoda",
        "hexanauplia": "copepoda",
        "hexapoda": "collembola insecta",
        "maxillopoda": "hexanauplia",
        "mollusca": "bivalvia gastropoda",
        "platyhelminthes": "turbellaria",
    },
    "subclass": {"arachnida": "acari"},
    "superorder": {"branchiopoda": "diplostraca", "diplostraca": "cladocera"},
    "order": {
        "acari": "trombidiformes",
        "arachnida": "araneae",
        "branchiopoda": "anostraca",
        "cladocera": "anomopoda ctenopoda haplopoda onychopoda",
        "copepoda": "calanoida cyclopoida harpacticoida",
        "insecta": """coleoptera diptera ephemeroptera hemiptera hymenoptera lepidoptera megaloptera
            neuroptera odonata orthoptera plecoptera psocoptera thysanoptera trichoptera""",
        "malacostraca": "amphipoda decapoda isopoda mysida",
        "turbellaria": "tricladida",
    },
    "suborder": {
        "hemiptera": "heteroptera homoptera",
        "odonata": "anisoptera zygoptera",
        "trombidiformes": "hydrachnidia",
    },
    "family": _FAMILIES,
    "subfamily": {
        "chironomidae": """chironominae diamesinae orthocladiinae podonominae prodiamesinae
            tanypodinae"""
    },
    "tribe": {"chironominae": "chironomini tanytarsini"},
}
_ROWS = [
    (name, rank, parent)
    for rank, members in _TREE.items()
    for parent, names in members.items()
    for name in names.split()
]
RANKS = {name: rank for name, rank, _ in _ROWS}
PARENTS = {name: parent for name, _, parent in _ROWS if parent}
SYNONYMS = {
    "acarina": "acari",
    "agriidae": "calopterygidae",
    "coenagriidae": "coenagrionidae",
    "cordulegasteridae": "cordulegastridae",
    "elminthidae": "elmidae",
    "hirudidae": "hirudinidae",
    "hydracarina": "hydrachnidia",
    "hydrachnellae": "hydrachnidia",
    "hygrobiidae": "paelobiidae",
    "prostigmata": "trombidiformes",
}
# A name that ends like this is of a family or a higher taxon, and so of no family that is not
# named. Not so -ptera: Brachyptera is a genus of stoneflies.
HIGHER_ENDINGS = ("idae", "poda", "chaeta", "acea", "zoa", "morpha", "oidea", "coda")
